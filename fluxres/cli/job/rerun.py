"""Submit again those of some jobs that failed, timed out or were canceled, and print the new ids.

Each new job has the old one's command, flags, folder, environment, id of --cc and line of a sweep.
If it depended on a job that is rerun too, it depends on the new one.
"""

from collections.abc import Iterator

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.cli.job.waiting import Waiter, add_progress
from fluxres.cli.output import tell
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.options import Options, time_limit
from fluxres.client.jobs.submit import submit_jobspec
from fluxres.model.errors import InputError
from fluxres.model.jobid import parse_job_id
from fluxres.wire.message import Json

EXAMPLE = "fluxres job rerun --wait 1-500\nfluxres job rerun -t 4h 12"

_MAX_GROUP = 1000


def configure(parser: Parser) -> None:
    add_ids(parser, needed=True)
    parser.add_flag("-a", "--all", help="those that completed too")
    parser.add("-t --time-limit TIME", "in place of the old one, such as 2h; 0 for the default")
    parser.add_flag("--wait", help="wait for the new jobs, and exit with their highest status")
    add_progress(parser)
    parser.add_flag("-v", "--verbose", help="with --wait, name the jobs that completed too")


def run(args: Args) -> int:
    ids, new_ids = ids_of(args), dict[int, int]()
    limit_s = Options(time_limit=args.time_limit).read("time_limit", time_limit, None)
    with JobClient() as client:
        states = ["failed", "timeout", "canceled", *["completed"] * args.all]
        old = [row["id"] for row in client.rows(ids=ids, states=states)]
        for job_id in old:
            _details(client, job_id, environment=False)
        for group in _groups(client, old):
            rows, jobspec = [details["row"] for details in group], group[0]["jobspec"]
            if limit_s is not None:
                jobspec["attributes"]["system"]["duration"] = limit_s
            for entry in jobspec["attributes"]["system"].get("dependencies", ()):
                if entry["scheme"].startswith("after"):
                    antecedent = parse_job_id(str(entry["value"]))
                    entry["value"] = str(new_ids.get(antecedent, antecedent))
            cc = ",".join(str(row["cc"]) for row in rows if row["cc"] is not None)
            items = [row["item"] for row in rows if row["item"] is not None] or None
            new = submit_jobspec(client.broker, jobspec, Options(), cc=cc, items=items)
            new_ids.update(zip((row["id"] for row in rows), new, strict=True))
            print("\n".join(map(str, new)), flush=True)
        if not old:
            tell("there is nothing to run again: none of these jobs has failed")
        waiter = Waiter(client, args)
        waiter.add(new_ids.values())
        return waiter.wait() if args.wait else 0


def _details(client: JobClient, job_id: int, *, environment: bool) -> Json:
    details = client.rpc("job-manager.lookup", {"id": job_id, "environment": environment})
    if details["mode"] == "held" or not details["jobspec"]:
        raise InputError(f"job {job_id} has no command on record, so it cannot run again")
    return details


def _groups(client: JobClient, ids: list[int]) -> Iterator[list[Json]]:
    """Copies of one job go in one request again, so that they can share an output file."""
    group: list[Json] = []
    for job_id in ids:
        details = _details(client, job_id, environment=True)
        if group and not (len(group) < _MAX_GROUP and _is_next_copy(group[-1], details)):
            yield group
            group = []
        group.append(details)
    if group:
        yield group


def _is_next_copy(before: Json, after: Json) -> bool:
    first, second = before["row"], after["row"]
    return bool(
        None not in (first["cc"], second["cc"])
        and first["cc"] < second["cc"]
        and (first["item"] is None) == (second["item"] is None)
        and before["jobspec"] == after["jobspec"]
    )
