"""Print the cores and GPUs that all the sets have."""

from fluxres.cli.arguments import Args
from fluxres.cli.r.documents import add_files, print_folded
from fluxres.model.setops import intersection

EXAMPLE = "fluxres R intersect cluster.json job.json"

configure = add_files


def run(args: Args) -> None:
    print_folded(args, intersection)
