"""Show a broker's recent log. Rank 0's also has the warnings and errors of all the others."""

import datetime

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import rank_of
from fluxres.cli.output import print_json
from fluxres.client import Client
from fluxres.model.errors import inert

EXAMPLE = "fluxres dmesg --follow"


def configure(parser: Parser) -> None:
    parser.add_flag("-f", "--follow", help="go on showing new messages")
    parser.add_rank()
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        rank = rank_of(client, args.rank)
        for entry in client.stream("broker.dmesg", {"follow": args.follow}, rank=rank):
            if args.json:
                print_json(entry)
                continue
            when = datetime.datetime.fromtimestamp(entry["timestamp"], datetime.UTC)
            head = f"{when:%Y-%m-%dT%H:%M:%S.%fZ} {entry['name']}.{entry['level']}[{entry['rank']}]"
            first, *more = entry["message"].split("\n")
            lines = [f"{head}: {first}", *(f"    {line}" for line in more)]
            print(*map(inert, lines), sep="\n", flush=True)
