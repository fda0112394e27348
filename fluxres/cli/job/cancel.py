"""Cancel jobs. Tasks get SIGTERM, and SIGKILL after the grace period. One bad id cancels none."""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.job import filters
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.cli.output import print_json, tell
from fluxres.client.jobs.connection import JobClient
from fluxres.model.errors import brief, count_of
from fluxres.model.jobid import format_job_ids

EXAMPLE = "fluxres cancel 12 15-20\nfluxres cancel --all\nfluxres cancel --states queued"


def configure(parser: Parser) -> None:
    add_ids(parser)
    parser.add_flag("--all", help="every job that is queued or running")
    filters.add_user(parser)
    filters.add_states(parser, "-S --states STATES")
    parser.add("-m --message TEXT", "the reason, which the jobs then show", default="")
    parser.add_flag("-n", "--dry-run", help="only say which jobs would be canceled")
    parser.add_flag("-q", "--quiet", help="say nothing if no job matches")
    parser.add_json()


def run(args: Args) -> None:
    is_chosen = args.user is not None or args.states
    if bool(args.ids) == bool(args.all or is_chosen):
        raise UsageError("name the jobs by their ids, or give --all, --user or --states")
    ids, everything, args.all = ids_of(args), args.all and not is_chosen, False
    with JobClient() as client:
        if is_chosen or args.dry_run:
            rows = (row for rows in filters.pages(client.broker, args, ids) for row in rows)
            ids = [row["id"] for row in rows if row["state"] in filters.ACTIVE]
        if args.dry_run:
            count = len(ids)
            tell(f"would cancel {count_of(count, 'job')}: {brief(format_job_ids(ids), 400) or '-'}")
        elif is_chosen:
            count = cancel_found(client, ids, args.message)
        else:
            request = {"ids": ids, "all": everything, "note": args.message}
            count = client.rpc("job-manager.cancel", request)["count"]
    if args.json:
        print_json({"count": count})
    elif is_chosen and not (count or args.quiet or args.dry_run):
        tell("no job matches")


def cancel_found(client: JobClient, ids: list[int], note: str = "") -> int:
    """Cancel jobs that a listing found. Those that have ended since are passed over."""
    request = {"ids": ids, "note": note, "if_active": True}
    return int(client.rpc("job-manager.cancel", request)["count"])
