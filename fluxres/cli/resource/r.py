"""Print the instance's resources as R (RFC 20), which is JSON. Excluded nodes are left out."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.cli.resource import query
from fluxres.model.rformat import encode_r

EXAMPLE = "fluxres resource R -s up > R.json"


def configure(parser: Parser) -> None:
    query.add_selection(parser, query.SCHEDULER_STATES, "all")


def run(args: Args) -> None:
    states = query.parse_states(args.states, query.SCHEDULER_STATES)
    snapshot = query.select_for_scheduler(args).snapshot
    document = encode_r(snapshot.in_states(states))
    if not snapshot.has_hosts:
        del document["execution"]["nodelist"]
    print_json(document)
