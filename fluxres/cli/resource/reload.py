"""Make the resource set that of an R or JGF file. Hosts are matched by name.

Hosts that are new get the next ranks, and are offline until they join. Hosts that the file lacks
are removed, and their jobs fail. It holds across restarts, until the configured resources change.
"""

import os

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import graph_of
from fluxres.cli.output import print_json
from fluxres.cli.r.documents import Input, read_one
from fluxres.cli.r.encode import equal_nodes, probed
from fluxres.client import Client
from fluxres.model import rankmap
from fluxres.model.errors import InputError, inert
from fluxres.model.idset import IdSet
from fluxres.model.rformat import encode_r
from fluxres.model.setops import union

EXAMPLE = "fluxres resource reload R.json"


def configure(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="R or JGF; - for stdin")
    parser.add_flag("-x", "--xml", help="FILE is a folder with RANK.xml for the ranks to keep")
    parser.add_flag("-f", "--force", help="accept a file that has none of the instance's hosts")
    parser.add_json()


def run(args: Args) -> None:
    source = _read_topologies(args.file) if args.xml else read_one(args.file)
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


def _read_topologies(folder: str) -> Input:
    """Files of equal content share one probe."""
    from fluxres.topology.xmlfile import input_key

    with Client() as client:
        nodes = graph_of(client)[1]
    paths = {rank: os.path.join(folder, f"{rank}.xml") for rank in nodes.ranks}
    inputs = rankmap.group(
        (input_key(p), IdSet([r])) for r, p in paths.items() if os.path.exists(p)
    )
    if not inputs:
        raise InputError(f"{inert(folder)} has no RANK.xml for any rank: name a folder of them")
    parts = (equal_nodes(nodes.select(r), *probed(paths[r.first])) for r in inputs.values())
    return Input(union(parts))
