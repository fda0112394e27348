"""Let held jobs start, with the default urgency. A job that is not held keeps its own."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.cli.output import tell
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.options import urgency

EXAMPLE = "fluxres job release 12 15-20"


def configure(parser: Parser) -> None:
    add_ids(parser, needed=True)


def run(args: Args) -> None:
    ids = ids_of(args)
    with JobClient() as client:
        held = [r["id"] for r in client.rows(ids=ids, states=["queued"]) if not r["urgency"]]
        for job_id in held:
            client.rpc("job-manager.urgency", {"id": job_id, "urgency": urgency("default")})
    if not held:
        tell("none of these jobs is held")
