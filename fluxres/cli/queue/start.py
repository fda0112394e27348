"""Let queued jobs start again, after 'fluxres queue stop'."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.queue import add_switch, switch

EXAMPLE = "fluxres queue start"


def configure(parser: Parser) -> None:
    add_switch(parser, with_reason=False)


def run(args: Args) -> None:
    switch(args, "job-manager.queue-start", start=True)
