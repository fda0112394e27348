"""Keep queued jobs from starting, by an urgency of 0. 'fluxres job release' undoes it."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job.ids import add_ids, checked_ids
from fluxres.client.jobs.connection import JobClient

EXAMPLE = "fluxres job hold 12 15-20"


def configure(parser: Parser) -> None:
    add_ids(parser, needed=True)


def run(args: Args) -> None:
    with JobClient() as client:
        for job_id in checked_ids(client, args, "queued", "only a job that waits can be held"):
            client.rpc("job-manager.urgency", {"id": job_id, "urgency": 0})
