"""Print the instance's resources, excluded nodes too, probing those that are not known yet.

It prints one document, or with --eager or --follow, one for each response. With --json it prints
the responses of resource.discover themselves, one on each line.
"""

import itertools
import sys
from collections.abc import Iterable, Iterator

from fluxres.cli.arguments import Args, Parser, one_of
from fluxres.cli.instance import first_response, graph_in
from fluxres.cli.output import print_json, warn
from fluxres.cli.resource.groups import add_groups, ask_targets
from fluxres.client import Client, resuming
from fluxres.model.errors import inert
from fluxres.model.idset import IdSet
from fluxres.model.nodes import name_ranks
from fluxres.model.rformat import decode_r, encode_r, with_pools
from fluxres.model.setops import union
from fluxres.wire.message import Json

EXAMPLE = """\
fluxres resource discover --format by_rank
fluxres resource discover --format xml --ranks 0 | lstopo -i - --if xml
fluxres resource discover --format jgf > graph.json"""
NOTES = """
Without Core objects, each PU is a core. Memory is the sum over NUMA nodes, with those that have no
core. Sockets and NUMA nodes count if they have a usable core. Where NUMA nodes overlap, as with HBM
beside DDR, a GPU goes to the first of the narrowest. A broker's CPU binding takes away no GPU and
no memory, and does not apply to an XML file.

GPUs are the devices of hwloc's CUDA, NVML, OpenCL, RSMI and Level Zero back ends. If no back end
saw a vendor, NVIDIA's and AMD's PCI display controllers and accelerators count, except ATI's
console chips. A processor's built-in graphics count only on a node that has no other GPU.

GPU masks hold for --hwloc-xml, but not for --simulate. The GPUs that a mask leaves keep their ids.
Each MIG instance in a mask is a GPU with no socket. Tasks get CUDA_DEVICE_ORDER=PCI_BUS_ID, but on
a node with unlike NVIDIA models a broker that has a mask passes on its own order. Without
verification, a job that is granted a hidden GPU fails before it starts.

XML of versions 1 and 2 loads with any libhwloc 2, and version 3 with the bundled library. It must
be UTF-8 or UTF-16. The XML that fluxres prints is version 2, without HostName and ProcessName.
"""

_FORMATS = ("R", "by_rank", "xml", "jgf")


def configure(parser: Parser) -> None:
    parser.add(
        "-f --format FORMAT", "R (default), by_rank, xml or jgf", type=one_of(_FORMATS), default="R"
    )
    parser.add("-i --include --ranks TARGETS", "only these ranks or hosts")
    add_groups(parser)
    parser.add_flag("--eager", help="print ranks as they get known")
    parser.add_flag("-F", "--follow", help="go on printing ranks that are added or replaced")
    parser.add_json()


def run(args: Args) -> int:
    whole = not (args.json or args.eager or args.follow)
    request = {
        "format": "R" if whole and args.format == "jgf" else args.format,
        "ranks": ask_targets(args, args.include),
        "eager": args.eager,
        "follow": args.follow,
    }
    with Client() as client:
        pieces, described = [], False
        response: Json = {"complete": False, "missing": ""}
        for response in _responses(client, request):
            described |= bool(response["ranks"])
            if args.json:
                print_json(response)
            elif whole:
                pieces.append(response["resources"])
            elif response["ranks"]:
                print_json(response["resources"])
        if whole:
            _print_whole(client, args.format, pieces, response.get("pools"))
    if missing := IdSet.parse(response["missing"]):
        warn(f"{name_ranks(missing)}: not known. 'fluxres resource explain' says why")
    return 0 if response["complete"] and (described or not missing) else 1


def _responses(client: Client, request: Json) -> Iterator[Json]:
    if request["follow"]:
        return resuming(client, "resource.discover", request)
    stream = client.stream("resource.discover", request)
    return itertools.chain([first_response(stream)], stream)


def _print_whole(client: Client, form: str, pieces: Iterable[Json], pools: Json | None) -> None:
    """Print the resources of all responses as one document."""
    if form == "jgf":
        from fluxres.model.graph import write_jgf

        graph, _ = graph_in(client.rpc("resource.graph"))
        sys.stdout.writelines(write_jgf(union(map(decode_r, pieces)), graph))
    elif form == "R":
        print_json(with_pools(encode_r(union(map(decode_r, pieces))), pools))
    elif len(merged := {k: v for piece in pieces for k, v in piece.items()}) == 1 and form == "xml":
        print(*map(_inert_line, merged.popitem()[1].splitlines()), sep="\n")
    else:
        print_json(merged)


def _inert_line(line: str) -> str:
    return inert(line) if sys.stdout.isatty() else line
