"""What the commands about the past share: times as flags, and questions that may take a while."""

import contextlib
import re
import sys
import time

from fluxres.cli.arguments import Args, Parser, UsageError, typed
from fluxres.client import Client
from fluxres.wire.message import Json

MAX_ROWS = 100_000

_SLOW_S = 3.0


def add_time(parser: Parser, flag: str, help: str) -> None:
    parser._negative_number_matcher = re.compile(r"-[0-9.]")  # So -30d is a value, and no flag.
    parser.add_argument(flag, type=typed(_moment), metavar="TIME", help=help)


def _moment(text: str) -> float:
    from fluxres.model.moments import parse_moment  # A plain `status` need not wait for it.

    return parse_moment(text, time.time(), ahead=False)


def window(args: Args) -> Json:
    if None not in (args.since, args.until) and args.since > args.until:
        raise UsageError("--since is later than --until: swap them")
    return {"since": args.since, "until": args.until}


def ask(client: Client, topic: str, request: Json) -> Json:
    """A terminal is told why the answer is slow to come."""
    with client.stream(topic, request) as responses:
        with contextlib.suppress(TimeoutError):
            return responses.next(_SLOW_S if sys.stderr.isatty() else None) or {}
        print("fluxres: rank 0 is indexing the eventlog, which it does once", file=sys.stderr)
        return responses.next() or {}
