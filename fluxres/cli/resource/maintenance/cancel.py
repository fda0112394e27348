"""Call maintenance windows off. One that has begun ends now, and its drain is lifted."""

from fluxres.cli.arguments import Args, Parser, whole_number
from fluxres.cli.output import print_json
from fluxres.cli.resource.order import who
from fluxres.client import Client

EXAMPLE = "fluxres resource maintenance cancel 3"


def configure(parser: Parser) -> None:
    parser.add_argument("ids", nargs="+", type=whole_number(1), metavar="ID", help="as listed")
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        reply = client.rpc("resource.maintenance-cancel", {"ids": args.ids} | who())
    if args.json:
        print_json(reply)
