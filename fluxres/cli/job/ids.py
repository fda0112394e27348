"""Jobs' ids as arguments: in any form of RFC 19, and where several are taken, as ranges too."""

from fluxres.cli.arguments import Args, Parser, UsageError, typed
from fluxres.client.jobs.connection import JobClient
from fluxres.model.errors import InputError
from fluxres.model.jobid import parse_job_id, parse_job_ids


def add_id(parser: Parser) -> None:
    parser.add("id ID", "the job, such as 12 or ƒD", type=typed(parse_job_id))


def add_ids(parser: Parser, *, needed: bool = False) -> None:
    parser.add("ids ID", "such as 12, ƒD or 1-500", nargs="+" if needed else "*")


def ids_of(args: Args) -> list[int]:
    try:
        return parse_job_ids(args.ids)
    except InputError as error:
        raise UsageError(str(error)) from None


def checked_ids(client: JobClient, args: Args, state: str = "", advice: str = "") -> list[int]:
    """The ids, if all their jobs are active, and in `state` if that is given."""
    ids = ids_of(args)
    for row in client.rows(ids=ids):
        if row["status"] is not None:
            raise InputError(f"job {row['id']} is over already: it ended as {row['state']}")
        if state and row["state"] != state:
            raise InputError(f"job {row['id']} is {row['state']}: {advice}")
    return ids
