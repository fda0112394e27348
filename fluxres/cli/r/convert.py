"""Convert one document: R, JGF, or hwloc XML (a file named *.xml), to R, JGF or counts by rank."""

import socket
import sys

from fluxres.cli.arguments import Args, Parser, one_of
from fluxres.cli.output import print_json
from fluxres.cli.r.documents import Input, equal_nodes, print_r, probed, read_one
from fluxres.model.byrank import encode_by_rank
from fluxres.model.graph import write_jgf
from fluxres.model.hostlist import Hostlist
from fluxres.model.nodes import Nodes

EXAMPLE = "fluxres R convert --to jgf R.json > graph.json\nfluxres R convert --to by_rank node.xml"
NOTES = """
A vertex keeps its type, name, basename, id, size, unit, status, properties and paths. Its outer id,
uuid and any other key are not kept. A `scheduling` key that is not JGF, or whose writer is not
Fluxion, stays opaque. With fluxion:jgf_shorthand, R gives the cores and GPUs.

JGF is written with every key of RFC 40, and Fluxion's rank and paths. The resource set decides
which ranks, cores and GPUs exist, and the graph adds the rest. Hosts that the graph lacks hang
under its root. A vertex that leads to no node, such as a chassis's SSD, goes with its parent. A
rack with no node in the set is left out.

What vertices cannot say exactly goes under metadata.fluxres, which Fluxion ignores. In R, memory
and the layout of a node go under attributes.fluxres, which Flux ignores.
"""


def configure(parser: Parser) -> None:
    parser.add("file FILE", "default: stdin", nargs="?", default="-")
    parser.add(
        "-t --to FORMAT",
        "R, jgf or by_rank (default: jgf for R, else R)",
        type=one_of(["R", "jgf", "by_rank"]),
    )
    parser.add_flag("--keep-graph", help="put a JGF file's graph under R's scheduling key")
    parser.add_json()


def run(args: Args) -> None:
    if args.file.lower().endswith(".xml"):
        here = Nodes.numbered(Hostlist([socket.gethostname()]))
        source = Input(equal_nodes(here, *probed(args.file)), is_r=False)
    else:
        source = read_one(args.file)
    match args.to or ("jgf" if source.is_r else "R"):
        case "jgf":
            sys.stdout.writelines(write_jgf(source.resources, source.graph))
        case "by_rank":
            print_json(encode_by_rank(source.resources))
        case _:
            print_r(source.resources, source.graph if source.is_r or args.keep_graph else None)
