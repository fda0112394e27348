"""Print a broker's attribute, or without NAME, all of them."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import rank_of
from fluxres.cli.output import Column, print_json, print_table
from fluxres.client import Client
from fluxres.model.errors import inert

EXAMPLE = "fluxres getattr size\nfluxres getattr --rank 3 local-uri"


def configure(parser: Parser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="such as rank, size or hostlist")
    parser.add_rank()
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        rank = rank_of(client, args.rank)
        every = args.name is None
        names = (
            client.rpc("attr.list", rank=rank)["names"] if every else [args.name.strip().lower()]
        )
        values = {name: client.attribute(name, rank=rank) for name in names}
    if args.json:
        print_json(values)
    elif every:
        print_table([Column("NAME"), Column("VALUE")], values.items(), header=False)
    else:
        print(inert(values[names[0]]))
