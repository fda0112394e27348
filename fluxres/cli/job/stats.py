"""Count the jobs by state and by queue, as JSON."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.output import print_json

EXAMPLE = "fluxres job stats | jq .job_states"


def configure(parser: Parser) -> None:
    pass


def run(args: Args) -> None:
    print_json(ask("job-list.job-stats"))
