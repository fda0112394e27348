"""Change how many of a pool may be held at once. The size survives a restart.

Shrinking takes nothing away: nothing more is granted until what is held fits.
"""

from fluxres.cli.arguments import Args, Parser, whole_number
from fluxres.cli.instance import ask
from fluxres.cli.output import print_json
from fluxres.model.pools import MAX_SIZE

EXAMPLE = "fluxres pool set licence 12"


def configure(parser: Parser) -> None:
    parser.add_argument("name", metavar="POOL", help="its name")
    parser.add("size SIZE", "0 or more", type=whole_number(0, MAX_SIZE))
    parser.add_json()


def run(args: Args) -> None:
    reply = ask("resource.supply", {"pool": args.name.strip(), "size": args.size})
    if args.json:
        print_json(reply)
