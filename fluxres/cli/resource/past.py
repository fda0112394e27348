"""What the commands about the past share: times as flags, and questions that may take a while."""

import re
import time

from fluxres.cli.arguments import Args, Parser, UsageError, typed
from fluxres.cli.instance import first_response
from fluxres.client import Client
from fluxres.wire.message import Json

MAX_ROWS = 100_000


def add_time(parser: Parser, flag: str, help: str) -> None:
    parser._negative_number_matcher = re.compile(r"-[0-9.]")  # So -30d is a value, and no flag.
    parser.add_argument(flag, type=typed(_moment), metavar="TIME", help=help)


def _moment(text: str) -> float:
    from fluxres.model.timestamp import parse_time  # A plain `status` need not wait for it.

    return parse_time(text, time.time(), ahead=False)


def window(args: Args) -> Json:
    if None not in (args.since, args.until) and args.since > args.until:
        raise UsageError("--since is later than --until: swap them")
    return {"since": args.since, "until": args.until}


def ask(client: Client, topic: str, request: Json) -> Json:
    with client.stream(topic, request) as responses:
        return first_response(responses, "rank 0 is indexing the eventlog, which it does once")
