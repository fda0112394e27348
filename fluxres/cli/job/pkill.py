"""Cancel your jobs whose names match a regular expression. With none, the status is 1.

'fluxres pgrep' shows which they are.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job import pgrep
from fluxres.cli.job.cancel import cancel_found
from fluxres.cli.output import tell
from fluxres.client.jobs.connection import JobClient
from fluxres.model.errors import count_of

EXAMPLE = "fluxres pkill --wait '^fit'"


def configure(parser: Parser) -> None:
    pgrep.add_expression(parser)
    parser.add_flag("--wait", help="return once the jobs have ended")


def run(args: Args) -> int:
    with JobClient() as client:
        ids = [row["id"] for row in pgrep.matching(client, args) if row["status"] is None]
        tell(f"canceled {count_of(cancel_found(client, ids), 'job')}")
        if args.wait:
            for _ in client.ended(ids):
                pass
    return int(not ids)
