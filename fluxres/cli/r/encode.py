"""Write R for equal nodes, from flags or from hwloc."""

import socket

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import print_json
from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.hostlist import Hostlist
from fluxres.model.hosttext import MAX_HOSTS, MAX_PARTS
from fluxres.model.idset import EMPTY, IdSet, parse_device_ids
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import check_property, encode_r
from fluxres.model.shape import Shape
from fluxres.model.size import parse_size

EXAMPLE = """\
fluxres R encode -H 'n[0-3]' -c 0-47 -g 0-3 -m 256G -p fast:0-1
fluxres R encode -H 'n[0-3]' --local"""


def configure(parser: Parser) -> None:
    add, ids = parser.add_argument, arguments.typed(parse_device_ids)
    add("-r", "--ranks", type=arguments.idset, metavar="IDS", help="default: from 0, one per host")
    add("-H", "--hosts", type=arguments.hostlist, metavar="HOSTLIST", help="default: this machine")
    add(
        "-c",
        "--cores",
        type=ids,
        metavar="IDS",
        help="such as 0-47 (default: 0, unless -g is given)",
    )
    add("-g", "--gpus", type=ids, metavar="IDS", help="such as 0-3")
    add("-m", "--memory", type=arguments.typed(parse_size), metavar="SIZE", help="such as 32G")
    add(
        "-p",
        "--property",
        action="append",
        default=[],
        metavar="NAME[:TARGETS]",
        help="give all ranks, or some, a property",
    )
    parser.add_flag("-l", "--local", help="take cores, GPUs and memory from this machine")
    add("-f", "--xml", type=arguments.path, metavar="FILE", help="take them from hwloc XML")
    parser.add_json()


def run(args: Args) -> None:
    nodes = _nodes(args.ranks, args.hosts)
    if args.local or args.xml:
        if args.cores or args.gpus or (args.local and args.xml):
            raise UsageError("give one of --local, --xml, or --cores and --gpus")
        shape, memory = probed(args.xml)
    else:
        shape, memory = Shape(args.cores or IdSet([] if args.gpus else [0]), args.gpus or EMPTY), 0
    properties = []
    for text in args.property:
        name, colon, targets = (part.strip() for part in text.partition(":"))
        check_property(name)
        properties.append((name, nodes.resolve(targets) if colon else nodes.ranks))
    resources = equal_nodes(nodes, shape, args.memory or memory)
    print_json(encode_r(resources._replace(properties=rankmap.group(properties))))


def probed(xml_path: str | None) -> tuple[Shape, int]:
    from fluxres.config.hwloc import probe_now

    return probe_now(xml_path)[:2]


def equal_nodes(nodes: Nodes, shape: Shape, memory_bytes: int) -> ResourceSet:
    memory = [(memory_bytes, nodes.ranks)] if memory_bytes else []
    return ResourceSet(nodes, rankmap.group([(shape, nodes.ranks)]), rankmap.group(memory))


def _nodes(ranks: IdSet | None, hosts: Hostlist | None) -> Nodes:
    if ranks is None:
        ranks = IdSet.below(1 if hosts is None else len(hosts))
    if not 0 < len(ranks) <= MAX_HOSTS:
        raise InputError(
            f"that is {len(ranks)} ranks: name 1 to {MAX_HOSTS} with --ranks or --hosts"
        )
    if hosts is None and len(ranks) > MAX_PARTS:
        raise InputError(
            f"one host can have {MAX_PARTS} ranks, not {len(ranks)}: name hosts with --hosts"
        )
    return Nodes(ranks, Hostlist([socket.gethostname()] * len(ranks)) if hosts is None else hosts)
