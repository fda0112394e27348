"""Refuse new jobs. Those that are queued still start. This outlasts a restart."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.queue import add_switch, switch

EXAMPLE = "fluxres queue disable -m 'upgrade until 14:00'"


def configure(parser: Parser) -> None:
    add_switch(parser, with_reason=True)


def run(args: Args) -> None:
    switch(args, "job-manager.queue-enable", enable=False, reason=args.message)
