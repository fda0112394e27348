"""Print the cores and GPUs of the first set that no later set has."""

from fluxres.cli.arguments import Args
from fluxres.cli.r.documents import add_files, print_folded
from fluxres.model.setops import difference

EXAMPLE = "fluxres R diff cluster.json job.json"

configure = add_files


def run(args: Args) -> None:
    print_folded(args, difference)
