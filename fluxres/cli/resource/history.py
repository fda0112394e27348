"""Show what happened to some nodes, oldest first. A host is followed through changes of its rank.

Ranks mean today's hosts. A host that has left the instance can be named too.
"""

from fluxres.cli.arguments import Args, Parser, whole_number
from fluxres.cli.eventformat import compact_json
from fluxres.cli.instance import ask_history
from fluxres.cli.output import print_json, print_table, warn
from fluxres.cli.resource.groups import add_groups, ask_targets
from fluxres.cli.resource.timerange import MAX_ROWS, add_time_range, time_range
from fluxres.cli.users import user_of
from fluxres.model.errors import brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import name_ranks
from fluxres.model.timestamp import format_time
from fluxres.wire.message import Json

EXAMPLE = "fluxres resource history n2\nfluxres resource history 'n[1-4]' --since yesterday"
NOTES = """
A short-lived process on rank 0's machine answers from history.sqlite, an index of the eventlog. The
index may be deleted at any time. It is then rebuilt, as it is after a restore, and questions wait
for that.
"""

_COLUMNS = ("TIME", "EVENT", "NODELIST", "BY", "DETAIL")
# Keys of an event's context.
_IN_OTHER_COLUMNS = ("idset", "nodelist", "source", "userid", "by", "reason")
_NOT_IN_DETAIL = {*_IN_OTHER_COLUMNS, "seq", "overwrite", "flap_window"}
_TIMES = ("deadline", "until", "start", "end")


def configure(parser: Parser) -> None:
    parser.add("targets TARGETS", "ranks or hosts", nargs="*")
    add_groups(parser)
    add_time_range(parser, "such as -2d, yesterday or '2027-01-31 08:00'")
    rows = whole_number(1, MAX_ROWS)
    parser.add("--limit N", "the last N events (default: 1000)", type=rows, default=1000)
    parser.add_no_header()
    parser.add_json()


def run(args: Args) -> None:
    targets = ask_targets(args, " ".join(args.targets), is_needed=True)
    request = {"targets": targets, "limit": args.limit} | time_range(args)
    reply = ask_history("resource.history", request)
    if reply["more"]:
        warn(f"--limit is {args.limit}: for earlier events, raise it or use --until")
    if args.json:
        print_json(reply["events"])
    else:
        print_table(_COLUMNS, map(_row, reply["events"]), header=not args.no_header)


def _row(event: Json) -> list[str]:
    context = event["context"]
    entry, hosts = context.get("drain", context), brief(event["nodelist"], 40)
    who = user_of(entry) if entry.get("source", "admin") == "admin" else entry["source"]
    return [format_time(event["timestamp"]), event["name"], hosts, who or "-", _detail(event)]


def _detail(event: Json) -> str:
    context = event["context"]
    match event["name"]:
        case "restart" if not context["ranks"]:
            return "the instance started without it"
        case "restart":
            parts = [f"the instance started: {name_ranks(IdSet.parse(context['ranks']))}"]
            if excluded := context.get("exclude"):
                parts.append(f"with {excluded} excluded")
            if last_alive := context.get("last_alive"):
                parts.append(f"after a crash at {format_time(last_alive)}")
            return ", ".join(parts)
        case "stop":
            return "the instance stopped"
        case "exclude":
            asked = Hostlist.parse(event["nodelist"]).unique()
            freed = asked.without(Hostlist.parse(context["nodelist"]))
            sides = {"excluded": asked.without(freed), "no longer excluded": freed}
            return "; ".join(f"{words}: {brief(hosts)}" for words, hosts in sides.items() if hosts)
        case "truncate":
            if not (drain := context.get("drain")):
                return "earlier events were dropped"
            since = format_time(drain["timestamp"])
            return f"earlier events were dropped; drained since {since}: {drain['reason']}"
    notes = [_note(key, value) for key, value in context.items() if key not in _NOT_IN_DETAIL]
    if reason := context.get("reason"):
        return f"{reason} ({', '.join(notes)})" if notes else str(reason)
    return ", ".join(notes)


def _note(key: str, value: object) -> str:
    if key in _TIMES and isinstance(value, int | float):
        return f"{key} {format_time(value)}"
    if key == "cause":
        return str(value)
    return key if value is True else f"{key}={compact_json(value)}"
