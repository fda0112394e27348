"""Accept new jobs again, after 'fluxres queue disable'."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.queue import add_switch, switch

EXAMPLE = "fluxres queue enable"


def configure(parser: Parser) -> None:
    add_switch(parser, with_reason=False)


def run(args: Args) -> None:
    switch(args, "job-manager.queue-enable", enable=True)
