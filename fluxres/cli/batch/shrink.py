"""In a batch job or an allocation, give nodes back to the parent, which can then run other jobs.

It is refused if that would end jobs here. The instance's first node stays.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.output import print_json

EXAMPLE = "fluxres shrink 2-3\nfluxres shrink 'n[6-7]'"


def configure(parser: Parser) -> None:
    parser.add("targets TARGETS", "hosts, or ranks of this instance")
    parser.add_flag("-f", "--force", help="even if that ends jobs")
    parser.add_json()


def run(args: Args) -> None:
    reply = ask("parent.shrink", {"targets": args.targets, "force": args.force}, rank=0)
    if args.json:
        print_json(reply)
