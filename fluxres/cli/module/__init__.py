"""`fluxres module`: the arguments and the request that its commands share."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import rank_of
from fluxres.client import Client
from fluxres.wire.message import Json


def add_name(parser: Parser) -> None:
    parser.add("name NAME", "the module, such as resource", type=str.strip)
    parser.add_rank()


def add_name_and_force(parser: Parser) -> None:
    add_name(parser)
    parser.add_flag("-f", "--force", help="go on even if that ends jobs, as unloading exec does")


def ask_broker(args: Args, topic: str, payload: Json | None = None) -> Json:
    """Ask the broker that --rank names. A request without a rank could be served upstream."""
    with Client() as client:
        rank = rank_of(client, args.rank)
        if rank is None:
            rank = int(client.attribute("rank"))
        return client.rpc(topic, payload, rank=rank)
