"""End the instance, from any of its ranks. When this returns, the state folder is free."""

from fluxres.cli.arguments import Args, Parser
from fluxres.client import Client

EXAMPLE = "fluxres shutdown"


def configure(parser: Parser) -> None:
    pass


def run(args: Args) -> None:
    with Client() as client:
        client.rpc("broker.shutdown", rank=0)
