"""End the tasks of running jobs, and queue the jobs again under the same ids."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job.ids import add_ids, checked_ids
from fluxres.client.jobs.connection import JobClient

EXAMPLE = "fluxres job requeue 12"


def configure(parser: Parser) -> None:
    add_ids(parser, needed=True)


def run(args: Args) -> None:
    with JobClient() as client:
        for job_id in checked_ids(client, args, "running", "only a running job can be requeued"):
            client.rpc("job-manager.requeue", {"id": job_id})
