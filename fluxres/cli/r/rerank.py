"""Number the ranks from 0 in the order of HOSTLIST, which must name each host of the set."""

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.r.documents import add_files, carried_graph, print_r, read_all
from fluxres.model.errors import InputError, brief
from fluxres.model.nodes import Nodes
from fluxres.model.setops import renumber, union

EXAMPLE = "fluxres R rerank 'n[3,0-2]' R.json"


def configure(parser: Parser) -> None:
    parser.add("hosts HOSTLIST", "the new order", type=arguments.hostlist)
    add_files(parser)


def run(args: Args) -> None:
    inputs = read_all(args.files)
    resources = union(one.resources for one in inputs)
    if unknown := args.hosts.without(resources.hosts):
        raise InputError(f"the set has no host {brief(unknown)}: it has {brief(resources.hosts)}")
    if len(args.hosts) == resources.nnodes and (lacking := resources.hosts.without(args.hosts)):
        raise InputError(f"HOSTLIST repeats a name and lacks {brief(lacking)}: name each host")
    renumbered = renumber(resources, Nodes.numbered(args.hosts))
    if not len(args.hosts) == renumbered.nnodes == resources.nnodes:
        raise InputError(
            f"HOSTLIST has {len(args.hosts)} names for {resources.nnodes} ranks: "
            f"give one for each of {brief(resources.hosts)}"
        )
    print_r(renumbered, carried_graph(inputs))
