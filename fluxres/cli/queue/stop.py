"""Start no more jobs. Those that run go on, and new ones are queued. This outlasts a restart."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.queue import add_switch, switch

EXAMPLE = "fluxres queue stop -m 'file system repair'"


def configure(parser: Parser) -> None:
    add_switch(parser, with_reason=True)


def run(args: Args) -> None:
    switch(args, "job-manager.queue-start", start=False, reason=args.message)
