"""Show the resource eventlog, oldest first. With a state folder, it goes back across restarts."""

import errno
import json
import math
from collections.abc import Iterator

from fluxres.cli.arguments import Args, Parser, one_of, typed
from fluxres.cli.eventformat import TIME_FORMATS, EventFormatter, compact_json
from fluxres.cli.instance import nodes_in
from fluxres.cli.output import in_color
from fluxres.cli.resource.groups import add_groups, names_groups, nodes_of_groups
from fluxres.cli.resource.query import add_include
from fluxres.client import Client, resuming
from fluxres.model.duration import format_duration, parse_typed_duration
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.eventlog import Event
from fluxres.model.idset import IdSet

EXAMPLE = """\
fluxres resource eventlog -H -i n3
fluxres resource eventlog -f json --follow
fluxres resource eventlog -w undrain -m nodelist=n3 -t 1h"""

_FLOAT_TOLERANCE = 1e-5


def configure(parser: Parser) -> None:
    parser.add(
        "-f --format FORMAT", "text, or json: RFC 18", type=one_of(["text", "json"]), default="text"
    )
    parser.add_argument(
        "--json", dest="format", action="store_const", const="json", help="the same as -f json"
    )
    parser.add(
        "-T --time-format FORMAT",
        f"one of {', '.join(TIME_FORMATS)}",
        type=one_of(TIME_FORMATS),
        default="raw",
    )
    parser.add_flag("-H", "--human", help="the same as -f text -T human")
    parser.add_color()
    parser.add_flag("-F", "--follow", help="go on showing new events")
    parser.add("-w --wait EVENT", "follow until an event of this name has been shown")
    parser.add(
        "-m --match-context KEY=VALUE",
        "wait for an EVENT with this in its context; VALUE is JSON, else a string",
        type=typed(_pair),
        action="append",
        default=[],
    )
    parser.add("-t --timeout TIME", "fail after TIME")
    add_include(parser)
    add_groups(parser)


def _pair(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise InputError(f"{quote(text)} is not KEY=VALUE")
    try:
        return key, json.loads(value)
    except (ValueError, RecursionError):
        return key, value


def run(args: Args) -> None:
    follow, as_json = args.follow or bool(args.wait), args.format == "json" and not args.human
    timeout_s = parse_typed_duration(args.timeout) if args.timeout else math.inf
    text = EventFormatter("human" if args.human else args.time_format, color=in_color(args.color))
    with Client() as client:
        events = _events(client, follow=follow, timeout_s=timeout_s)
        if names_groups(args):
            events = _about(str(nodes_of_groups(client, args).hosts), events)
        for event in events if args.include is None else _about(args.include, events):
            print(compact_json(event.to_json()) if as_json else text.line(event), flush=follow)
            if event.name == args.wait and all(
                _matches(event.context.get(key), wanted) for key, wanted in args.match_context
            ):
                return
    if args.wait:
        raise OSError(errno.ENODATA, f"the instance shut down before any {brief(args.wait)} event")


def _matches(value: object, wanted: object) -> bool:
    if isinstance(value, float) and isinstance(wanted, int | float):
        return value - _FLOAT_TOLERANCE <= wanted <= value + _FLOAT_TOLERANCE
    return value == wanted


def _events(client: Client, *, follow: bool, timeout_s: float) -> Iterator[Event]:
    try:
        for reply in resuming(client, "resource.journal", timeout_s=timeout_s):
            if not (follow or reply["events"]):
                return
            yield from map(Event.from_json, reply["events"])
    except TimeoutError:
        raise OSError(errno.ETIMEDOUT, f"timed out after {format_duration(timeout_s)}") from None


def _about(targets: str, events: Iterator[Event]) -> Iterator[Event]:
    """The events that concern `targets`. Their ranks are looked up again after each restart."""
    ranks, ever = IdSet(), False
    for event in events:
        context = event.context
        if event.name in ("restart", "truncate"):
            ranks = nodes_in(context).resolve(targets, ignore_unknown=True)
        elif event.name == "join":
            ranks |= nodes_in(context, "idset").resolve(targets, ignore_unknown=True)
        ever |= bool(ranks)
        if not ranks.isdisjoint(IdSet.parse(context.get("idset", context.get("ranks", "")))):
            yield event
    if not ever:
        raise InputError(f"--include: the eventlog never had {brief(targets)}: check the name")
