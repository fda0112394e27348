"""Show the resource eventlog, oldest first. With a state folder, it goes back across restarts."""

import datetime
import errno
import json
import math
import time
from collections.abc import Iterator

from fluxres.cli.arguments import Args, Parser, duration, one_of
from fluxres.cli.resource.snapshot import add_include
from fluxres.client import Client, resuming
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, brief, inert
from fluxres.model.eventlog import Event
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

EXAMPLE = "fluxres resource eventlog -H -i n3\nfluxres resource eventlog -f json --follow"

_TIME_FORMATS = ("raw", "iso", "offset", "human")


def configure(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "-f",
        "--format",
        type=one_of(["text", "json"]),
        default="text",
        help="text, or json: RFC 18",
    )
    add("--json", dest="format", action="store_const", const="json", help="the same as -f json")
    add(
        "-T",
        "--time-format",
        type=one_of(_TIME_FORMATS),
        default="raw",
        metavar="FORMAT",
        help=f"one of {', '.join(_TIME_FORMATS)}",
    )
    add("-H", "--human", dest="time_format", action="store_const", const="human", help="-T human")
    parser.add_flag("-F", "--follow", help="go on showing new events")
    add("-w", "--wait", metavar="EVENT", help="follow until an event of this name has been shown")
    add("-t", "--timeout", type=duration, default=math.inf, metavar="TIME", help="fail after TIME")
    add_include(parser)


def run(args: Args) -> None:
    first_timestamp = 0.0
    with Client() as client:
        events = _events(client, follow=args.follow or bool(args.wait), timeout_s=args.timeout)
        for event in events if args.include is None else _about(args.include, events):
            first_timestamp = first_timestamp or event.timestamp
            if args.format == "json":
                line = event.encode()
            else:
                line = _text(event, _time(event.timestamp, args.time_format, first_timestamp))
            print(line, flush=args.follow or bool(args.wait))
            if event.name == args.wait:
                return
    if args.wait:
        raise OSError(errno.ENODATA, f"the instance shut down before any {brief(args.wait)} event")


def _events(client: Client, *, follow: bool, timeout_s: float) -> Iterator[Event]:
    try:
        for reply in resuming(client, "resource.journal", timeout_s=timeout_s):
            if not (follow or reply["events"]):
                return
            yield from map(Event.from_json, reply["events"])
    except TimeoutError:
        raise OSError(errno.ETIMEDOUT, f"timed out after {format_duration(timeout_s)}") from None


def _about(targets: str, events: Iterator[Event]) -> Iterator[Event]:
    """Each restart may give the hosts other ranks."""
    ranks, ever = IdSet(), False
    for event in events:
        context = event.context
        if event.name == "restart":
            nodes = Nodes(IdSet.parse(context["ranks"]), Hostlist.parse(context["nodelist"]))
            ranks = nodes.resolve(targets, ignore_unknown=True)
            ever |= bool(ranks)
        if not ranks.isdisjoint(IdSet.parse(context.get("idset", context.get("ranks", "")))):
            yield event
    if not ever:
        raise InputError(f"--include: the eventlog never had {brief(targets)}: check the name")


def _time(timestamp: float, form: str, first: float) -> str:
    if form == "iso":
        return f"{datetime.datetime.fromtimestamp(timestamp, datetime.UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    if form == "human":
        return time.strftime("[%b%d %H:%M:%S]", time.localtime(timestamp))
    return f"{timestamp - first:15.6f}" if form == "offset" else f"{timestamp:.6f}"


def _text(event: Event, when: str) -> str:
    pairs = (
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in event.context.items()
    )
    return inert(" ".join([when, event.name, *pairs]))
