"""Write R for equal nodes, from flags or from hwloc."""

import socket

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError, typed
from fluxres.cli.output import print_json
from fluxres.cli.r.documents import equal_nodes, probed
from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.hostlist import Hostlist
from fluxres.model.hosttext import MAX_HOSTS, MAX_PARTS
from fluxres.model.idset import EMPTY, IdSet, parse_device_ids
from fluxres.model.nodes import Nodes
from fluxres.model.rformat import check_property, encode_r
from fluxres.model.shape import Shape
from fluxres.model.size import parse_size

EXAMPLE = """\
fluxres R encode -H 'n[0-3]' -c 0-47 -g 0-3 -m 256G -p fast:0-1
fluxres R encode -H 'n[0-3]' --local"""


def configure(parser: Parser) -> None:
    ids = typed(parse_device_ids)
    parser.add("-r --ranks IDS", "default: from 0, one per host", type=arguments.idset)
    parser.add("-H --hosts HOSTLIST", "default: this machine", type=arguments.hostlist)
    parser.add("-c --cores IDS", "such as 0-47 (default: 0, unless -g is given)", type=ids)
    parser.add("-g --gpus IDS", "such as 0-3", type=ids)
    parser.add("-m --memory SIZE", "such as 32G", type=typed(parse_size))
    parser.add(
        "-p --property NAME[:TARGETS]",
        "give all ranks, or some, a property",
        action="append",
        default=[],
    )
    parser.add_flag("-l", "--local", help="take cores, GPUs and memory from this machine")
    parser.add("-f --xml FILE", "take them from hwloc XML", type=arguments.path)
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
