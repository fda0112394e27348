"""End the instance, from any of its ranks. When this returns, the state folder is free.

A system instance refuses while jobs run, and names them.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask

EXAMPLE = "fluxres shutdown"


def configure(parser: Parser) -> None:
    parser.add_flag("-f", "--force", help="shut a system instance down even if jobs run")
    parser.add_flag("-y", "--yes", help="taken as in Flux; nothing is asked")
    parser.add_flag("--quiet", help="taken as in Flux; no log is shown")


def run(args: Args) -> None:
    ask("broker.shutdown", {"force": args.force or None}, rank=0)
