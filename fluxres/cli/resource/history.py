"""Show what happened to some nodes, oldest first. A host is followed through changes of its rank.

Ranks mean today's hosts. A host that has left the instance can be named too.
"""

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import Column, print_json, print_table, warn
from fluxres.cli.resource import past
from fluxres.cli.resource.eventtext import compact_json
from fluxres.cli.resource.people import person
from fluxres.client import Client
from fluxres.model.errors import brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import name_ranks
from fluxres.model.timestamp import format_time
from fluxres.wire.message import Json

EXAMPLE = "fluxres resource history n2\nfluxres resource history 'n[1-4]' --since yesterday"

_COLUMNS = [Column(title) for title in ("TIME", "EVENT", "NODELIST", "BY", "DETAIL")]
_TOLD_ELSEWHERE = {
    "seq",
    "idset",
    "nodelist",
    "overwrite",
    "source",
    "userid",
    "by",
    "reason",
    "flap_window",
}
_TIMES = ("deadline", "until", "start", "end")


def configure(parser: Parser) -> None:
    add = parser.add_argument
    add("targets", nargs="+", metavar="TARGETS", help="ranks or hosts")
    past.add_time(parser, "--since", "such as -2d, yesterday or '2027-01-31 08:00'")
    past.add_time(parser, "--until", "default: now")
    rows = arguments.whole_number(1, past.MAX_ROWS)
    add("--limit", type=rows, default=1000, metavar="N", help="the last N events (default: 1000)")
    parser.add_flag("-n", "--no-header", help="leave out the header")
    parser.add_json()


def run(args: Args) -> None:
    request = {"targets": " ".join(args.targets), "limit": args.limit} | past.window(args)
    with Client() as client:
        reply = past.ask(client, "resource.history", request)
    if reply["more"]:
        warn(f"--limit is {args.limit}: for earlier events, raise it or use --until")
    if args.json:
        print_json(reply["events"])
    else:
        print_table(_COLUMNS, map(_row, reply["events"]), header=not args.no_header)


def _row(event: Json) -> list[str]:
    context = event["context"]
    entry, hosts = context.get("drain", context), brief(event["nodelist"], 40)
    who = person(entry) if entry.get("source", "admin") == "admin" else entry["source"]
    return [format_time(event["timestamp"]), event["name"], hosts, who or "-", _detail(event)]


def _detail(event: Json) -> str:
    context = event["context"]
    match event["name"]:
        case "restart" if not context["ranks"]:
            return "the instance started without it"
        case "restart":
            excluded = context.get("exclude") and f", with {context['exclude']} excluded"
            ranks = name_ranks(IdSet.parse(context["ranks"]))
            crash = (
                time := context.get("last_alive")
            ) and f", after a crash at {format_time(time)}"
            return f"the instance started: {ranks}{excluded or ''}{crash or ''}"
        case "stop":
            return "the instance stopped"
        case "exclude":
            asked = Hostlist.parse(event["nodelist"]).unique()
            freed = asked.without(Hostlist.parse(context["nodelist"]))
            parts = {"excluded": asked.without(freed), "no longer excluded": freed}
            return "; ".join(f"{words}: {brief(hosts)}" for words, hosts in parts.items() if hosts)
        case "truncate":
            if not (drain := context.get("drain")):
                return "earlier events were dropped"
            since = format_time(drain["timestamp"])
            return f"earlier events were dropped; drained since {since}: {drain['reason']}"
    notes = [_note(key, value) for key, value in context.items() if key not in _TOLD_ELSEWHERE]
    if reason := context.get("reason"):
        return f"{reason} ({', '.join(notes)})" if notes else str(reason)
    return ", ".join(notes)


def _note(key: str, value: object) -> str:
    if key in _TIMES and isinstance(value, int | float):
        return f"{key} {format_time(value)}"
    if key == "cause":
        return str(value)
    return key if value is True else f"{key}={compact_json(value)}"
