"""Make the resource set that of an R or JGF file. Hosts are matched by name.

Hosts that are new get the next ranks, and are offline until they join. Hosts that the file lacks
are removed, and their jobs fail. It holds across restarts, until the configured resources change.
"""

import os

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.r.documents import read_one
from fluxres.client import Client
from fluxres.model.rformat import encode_r

EXAMPLE = "fluxres resource reload R.json"


def configure(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="R or JGF; - for stdin")
    parser.add_flag("-f", "--force", help="accept a file that has none of the instance's hosts")
    parser.add_json()


def run(args: Args) -> None:
    source = read_one(args.file)
    request = {
        "R": encode_r(source.resources),
        "graph": source.graph and source.graph.to_json(),
        "origin": "stdin" if args.file == "-" else os.path.abspath(args.file),
        "force": args.force,
    }
    with Client() as client:
        reply = client.rpc("resource.reload", request)
    if args.json:
        print_json(reply)
