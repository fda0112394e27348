"""Print a broker's attribute, or without NAME, all of them."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import rank_of
from fluxres.cli.output import print_json, print_table
from fluxres.client import Client
from fluxres.model.errors import inert

EXAMPLE = "fluxres getattr size\nfluxres getattr --rank 3 local-uri"


def configure(parser: Parser) -> None:
    parser.add("name NAME", "such as rank, size or hostlist", nargs="?")
    parser.add_rank()
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        rank = rank_of(client, args.rank)
        if args.name is None:
            names = client.rpc("attr.list", rank=rank)["names"]
        else:
            names = [args.name.strip().lower()]
        values = {name: client.attribute(name, rank=rank) for name in names}
    if args.json:
        print_json(values)
    elif args.name is None:
        print_table(["NAME", "VALUE"], values.items(), header=False)
    else:
        print(inert(values[names[0]]))
