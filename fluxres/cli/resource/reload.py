"""Make the resource set that of an R or JGF file. Hosts are matched by name.

Hosts that are new get the next ranks, and are offline until they join. A reload that would remove
hosts or harm jobs is refused, naming them. A file with no graph keeps the instance's racks.
The new set holds across restarts, until the configured resources change.
"""

import os

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.changes import print_changes
from fluxres.cli.instance import ask, graph_in
from fluxres.cli.output import print_json
from fluxres.cli.r.documents import Input, equal_nodes, probed, read_one
from fluxres.model import rankmap
from fluxres.model.errors import InputError, inert
from fluxres.model.idset import IdSet
from fluxres.model.rformat import encode_r
from fluxres.model.setops import union

EXAMPLE = "fluxres resource reload --dry-run R.json\nfluxres resource reload --shrink R.json"
NOTES = """
Removed hosts that the file has come back. Hosts that are dropped keep their brokers. Stock `flux
resource reload` meets the same checks, but drops idle hosts without a flag.
"""


def configure(parser: Parser) -> None:
    parser.add("file FILE", "R or JGF; - for stdin")
    parser.add_flag("-x", "--xml", help="FILE is a folder with RANK.xml for the ranks to keep")
    parser.add_flag("--shrink", help="remove the hosts that FILE lacks, if that harms no job")
    parser.add_flag("-f", "--force", help="go on even if that harms jobs, or removes every host")
    parser.add_flag("--dry-run", help="say what would change, and change nothing")
    parser.add_json()


def run(args: Args) -> None:
    source = _read_topologies(args.file) if args.xml else read_one(args.file)
    request = {
        "R": encode_r(source.resources),
        "graph": source.graph and source.graph.to_json(),
        "origin": "stdin" if args.file == "-" else os.path.abspath(args.file),
        "force": args.force,
        "shrink": args.shrink or None,
        "dry_run": args.dry_run or None,
    }
    reply = ask("resource.reload", request)
    if args.json:
        print_json(reply)
    else:
        print_changes(reply, dry_run=args.dry_run, otherwise="no host has changed")


def _read_topologies(folder: str) -> Input:
    """The resources of the RANK.xml files in a folder. Files of equal content share one probe."""
    from fluxres.topology.xmlfile import input_key

    _, nodes = graph_in(ask("resource.graph"))
    paths = {rank: os.path.join(folder, f"{rank}.xml") for rank in nodes.ranks}
    inputs = rankmap.group(
        (input_key(p), IdSet([r])) for r, p in paths.items() if os.path.exists(p)
    )
    if not inputs:
        raise InputError(f"{inert(folder)} has no RANK.xml for any rank: name a folder of them")
    parts = (equal_nodes(nodes.select(r), *probed(paths[r.first])) for r in inputs.values())
    return Input(union(parts))
