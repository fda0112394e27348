"""Send a signal to the tasks of running jobs. One bad id signals none."""

import signal

from fluxres.cli.arguments import Args, Parser, typed
from fluxres.cli.job.ids import add_ids, checked_ids
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.options import signal_number

EXAMPLE = "fluxres job kill -s USR1 12"


def configure(parser: Parser) -> None:
    add_ids(parser, needed=True)
    usual = int(signal.SIGTERM)
    parser.add("-s --signal SIGNAL", "default: TERM", type=typed(signal_number), default=usual)


def run(args: Args) -> None:
    with JobClient() as client:
        for job_id in checked_ids(client, args, "running", "use 'fluxres cancel' to end it"):
            client.rpc(
                "job-manager.kill", {"id": job_id, "signum": args.signal, "or_cancel": False}
            )
