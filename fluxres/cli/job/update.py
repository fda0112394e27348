"""Change a job's time limit, queue or name.

The keys are duration, queue and name. A duration may be relative to the old one, as in +30m. A
running job's limit can change too.
"""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.job.ids import add_id
from fluxres.cli.output import print_json, tell
from fluxres.client import Client
from fluxres.client.jobs.jobspec import attribute_path
from fluxres.client.jobs.options import duration, time_limit
from fluxres.model.errors import InputError, located, quote
from fluxres.wire.message import Json

EXAMPLE = "fluxres job update 12 duration=+1h\nfluxres update 12 queue=debug name=fit"

_DURATION = attribute_path("duration")
_KEYS = {"name": "job.name", "job-name": "job.name", "time-limit": "duration"}


def configure(parser: Parser) -> None:
    add_id(parser)
    parser.add("changes KEY=VALUE", "such as duration=2h", nargs="+")
    parser.add_flag("-n", "--dry-run", help="print the changes, and make none")
    parser.add_flag("-v", "--verbose", help="say what was changed")
    parser.add_flag("--wait", help="return once the changes are on disk, as is done anyway")


def run(args: Args) -> None:
    updates: Json = {}
    changes = list(map(_key_and_value, args.changes))
    with Client() as client:
        for key, value in changes:
            path = attribute_path(_KEYS.get(key.lower(), key.lower()))
            with located(key):
                updates[path] = _seconds(client, args.id, value) if path == _DURATION else value
        if args.dry_run:
            print_json(updates)
            return
        client.rpc("job-manager.update", {"id": args.id, "updates": updates})
    if args.verbose:
        for path, value in updates.items():
            tell(f"updated {path} to {value}")


def _key_and_value(change: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in change.partition("="))
    if not (key and equals):
        raise UsageError(f"{quote(change)} is not KEY=VALUE, such as duration=2h")
    return key, value


def _seconds(client: Client, job_id: int, text: str) -> float:
    """A bare number is seconds here, as in flux-update(1)."""
    if not text.startswith(("+", "-")):
        return time_limit(duration(text))
    jobspec = client.rpc("job-manager.lookup", {"id": job_id})["jobspec"]
    if not (old_s := jobspec.get("attributes", {}).get("system", {}).get("duration")):
        raise InputError(f"job {job_id} has no limit to add to or take from: give one, such as 2h")
    if (new_s := old_s + duration(text[1:]) * (-1 if text[0] == "-" else 1)) <= 0:
        raise InputError(f"{quote(text)} leaves job {job_id} no time: take less, or cancel it")
    return time_limit(new_s)
