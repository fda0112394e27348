"""Unite resource sets: each rank gets all the ids and properties that any set gives it."""

from fluxres.cli.arguments import Args
from fluxres.cli.r.documents import add_files, carried_graph, print_r, read_all
from fluxres.model.setops import union

EXAMPLE = "fluxres R merge cores.json gpus.json"

configure = add_files


def run(args: Args) -> None:
    inputs = read_all(args.files)
    print_r(union(one.resources for one in inputs), carried_graph(inputs))
