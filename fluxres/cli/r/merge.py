"""Unite resource sets: each rank gets all the ids and properties that any set gives it."""

from fluxres.cli.arguments import Args
from fluxres.cli.r.documents import add_files, carried_graph, print_r, read_all
from fluxres.model.setops import union

EXAMPLE = "fluxres R merge cores.json gpus.json"
NOTES = """
Ids and properties add up, and the larger memory counts. A file or a pipe may hold several
documents. A host of a graph takes its rank from R, or else from the first graph that has it. A
graph's other hosts keep their ranks if all of those are free, and otherwise follow the highest.

A graph inside R stays inside the result, cut to its ranks. Of several, the first stays. `diff` and
`intersect` keep the first set's memory, properties and times.
"""

configure = add_files


def run(args: Args) -> None:
    inputs = read_all(args.files)
    print_r(union(one.resources for one in inputs), carried_graph(inputs))
