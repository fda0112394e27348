"""Print the instance's resources as R (RFC 20), which is JSON. Excluded nodes are left out."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.resource.snapshot import add_selection, selected
from fluxres.model.rformat import encode_r

EXAMPLE = "fluxres resource R -s up > R.json"


def configure(parser: Parser) -> None:
    add_selection(parser, "all")


def run(args: Args) -> None:
    print_json(encode_r(selected(args)))
