"""Count the instance's nodes, cores and GPUs. Excluded nodes are left out."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import counts_json, counts_line, print_json
from fluxres.cli.resource import query

EXAMPLE = "fluxres resource info\nfluxres resource info -s up --json"


def configure(parser: Parser) -> None:
    query.add_selection(parser, query.SCHEDULER_STATES, "all")
    query.add_skip_empty(parser)


def run(args: Args) -> None:
    states = query.parse_states(args.states or "all", query.SCHEDULER_STATES)
    resources = query.select_for_scheduler(args).snapshot.in_states(states)
    if args.json:
        print_json(counts_json(resources))
    elif resources.ranks or not query.skips_empty(args):
        print(counts_line(resources))
