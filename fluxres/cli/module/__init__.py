"""`fluxres module`."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import rank_of
from fluxres.client import Client
from fluxres.wire.message import Json


def add_name(parser: Parser) -> None:
    parser.add_argument("name", type=str.strip, metavar="NAME", help="the module, such as resource")
    parser.add_rank()


def add_name_and_force(parser: Parser) -> None:
    add_name(parser)
    parser.add_flag("-f", "--force", help="go on even if that ends jobs, as unloading exec does")


def ask(args: Args, topic: str, payload: Json | None = None) -> Json:
    """Ask one broker: without a rank, a request would go upstream until some broker served it."""
    with Client() as client:
        rank = rank_of(client, args.rank)
        return client.rpc(
            topic, payload, rank=int(client.attribute("rank")) if rank is None else rank
        )
