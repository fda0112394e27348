"""Count the instance's nodes, cores and GPUs. Excluded nodes are left out."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import counts_json, counts_line, print_json
from fluxres.cli.resource.snapshot import add_selection, selected

EXAMPLE = "fluxres resource info\nfluxres resource info -s up --json"


def configure(parser: Parser) -> None:
    add_selection(parser, "all")


def run(args: Args) -> None:
    resources = selected(args)
    if args.json:
        print_json(counts_json(resources))
    else:
        print(counts_line(resources))
