"""Reboot nodes, a few at a time, without harming a job.

This is a roll of the program that root has named as [run.reboot] in /etc/fluxres/imp.d on each
node. 'fluxres resource roll' shows its progress, and pauses or cancels it.
"""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.resource import rolling
from fluxres.cli.resource.targets import add_words, require_targets, targets_and_reason
from fluxres.client import Client

EXAMPLE = "fluxres resource reboot --max 10% 'n[1-64]' new kernel"


def configure(parser: Parser) -> None:
    rolling.add_flags(parser)
    add_words(parser)


def run(args: Args) -> int:
    require_targets(args)
    with Client() as client:
        named = targets_and_reason(client, args)
        return rolling.start(client, args, named["targets"], named["reason"], {})
