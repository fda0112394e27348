"""Check R or JGF, and print what it holds. Several sets are united. Without a flag, print R."""

from fluxres.cli.arguments import Args, Parser, one_of
from fluxres.cli.output import counts_json, print_json
from fluxres.cli.r.documents import add_files, carried_graph, print_r, read_all
from fluxres.model.idset import EMPTY
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import check_property
from fluxres.model.setops import union

EXAMPLE = "fluxres R decode --short R.json\nfluxres resource R | fluxres R decode --count core"

_COUNTS = {"node": "nnodes", "core": "ncores", "gpu": "ngpus", "memory": "memory_bytes"}


def configure(parser: Parser) -> None:
    parser.add_flag("-s", "--short", help="print the short form: rank[0-3]/core[0-7]")
    parser.add_flag("-n", "--nodelist", help="print the hosts")
    parser.add_flag("-r", "--ranks", help="print the ranks")
    parser.add("-c --count TYPE", f"of {', '.join(_COUNTS)}", type=one_of(_COUNTS))
    parser.add("-i --include TARGETS", "only these ranks or hosts")
    parser.add("-x --exclude TARGETS", "leave out these ranks or hosts")
    parser.add("-p --properties NAME,...", "only ranks with each NAME, and no ^NAME")
    add_files(parser)


def run(args: Args) -> None:
    inputs = read_all(args.files)
    resources = _narrow(args, union(one.resources for one in inputs))
    facts = {"short": str(resources)} | counts_json(resources)
    keys = [key for key in ("short", "nodelist", "ranks") if getattr(args, key)]
    keys += [_COUNTS[args.count]] if args.count else []
    if not keys:
        print_r(resources, carried_graph(inputs))
    elif args.json:
        print_json({key: facts[key] for key in keys})
    else:
        print(*(facts[key] for key in keys), sep="\n")


def _narrow(args: Args, resources: ResourceSet) -> ResourceSet:
    ranks = resources.ranks
    if args.include is not None:
        ranks &= resources.nodes.resolve(args.include, ignore_unknown=True)
    if args.exclude is not None:
        ranks -= resources.nodes.resolve(args.exclude, ignore_unknown=True)
    for name in filter(None, map(str.strip, (args.properties or "").split(","))):
        check_property(name.removeprefix("^"))
        holders = resources.properties.get(name.removeprefix("^"), EMPTY)
        ranks = ranks - holders if name.startswith("^") else ranks & holders
    return resources.select(ranks)
