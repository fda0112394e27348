"""Report availability, the node-hours lost by reason, the worst nodes and the time to repair.

Each lost hour has one reason. Time in which rank 0 was down is lost on every node. Maintenance
windows, rolls and clean stops are planned, and all else is not. Excluded nodes are not counted.
"""

import sys
import time
from collections.abc import Iterator

from fluxres.cli.arguments import Args, Parser, UsageError, whole_number
from fluxres.cli.instance import ask_history
from fluxres.cli.output import Column, print_json, print_table, write_csv
from fluxres.cli.resource.groups import add_groups, ask_targets
from fluxres.cli.resource.timerange import MAX_ROWS, add_time_range, time_range
from fluxres.model.duration import format_duration
from fluxres.model.timestamp import format_time
from fluxres.wire.message import Json

EXAMPLE = """\
fluxres resource report --since=-30d --by rack
fluxres resource report --since 2027-01-01 --until 2027-02-01 --csv"""
NOTES = """
At each instant a node is counted by the first of these that fits: removed or excluded (not
counted); rank 0 is down; drained (by the admin's drain, else by the oldest); offline, torpid or
unknown; pending; up. Availability is up / (up + lost). A node has 60 s to come up after rank 0
starts, and may stop 60 s before it. That time counts as rank 0's.

An outage is one node's unbroken stretch of lost time. Being pending prolongs one, but begins none.
Its time to repair is all the time that it lost, before the period too.

A crash of rank 0 is dated by the file `alive` in the state folder, or else by the last event. A
hang of rank 0 is not noticed. If the clock steps back, no hour counts twice. Before the first
start, imported events count nodes as up unless they are drained. Stores of format 1 did not record
exclusions or stops.

The JSON is the response of resource.report. Neither JSON nor CSV is rounded. In CSV, text that
begins with =, +, - or @ gets a quote in front, so that no spreadsheet runs it.
"""

_KINDS = ("planned", "unplanned")
_HOURS = Column("NODE-HOURS", right=True)
_OUTAGES = Column("OUTAGES", right=True)


def configure(parser: Parser) -> None:
    add_time_range(parser, "such as -7d or 2027-01-01 (default: 30 days before --until)")
    parser.add(
        "--top N",
        "list so many reasons and nodes (default: 10, or 1000 in JSON and CSV)",
        type=whole_number(1, MAX_ROWS),
    )
    add_groups(parser)
    parser.add("--by TYPE", "add a line for each rack, chassis, switch or power feed")
    parser.add_json()
    parser.add_flag("--csv", help="print CSV")


def run(args: Args) -> None:
    if args.json and args.csv:
        raise UsageError("--json and --csv are two formats: give one")
    if args.since is None:
        args.since = max(0, (time.time() if args.until is None else args.until) - 30 * 86400)
    top = args.top or (1000 if args.json or args.csv else 10)
    request = {"top": top, "targets": ask_targets(args), "by": args.by} | time_range(args)
    report = ask_history("resource.report", request)
    if args.json:
        print_json(report)
    elif args.csv:
        write_csv(sys.stdout, _csv_rows(report))
    else:
        _print(report, args.since)
        if groups := report.get("groups"):
            print()
            shares = (
                "-" if g["availability"] is None else f"{g['availability']:.3%}" for g in groups
            )
            rows = (
                [_hours(g["node_hours"]), g["outages"], share, g["name"]]
                for g, share in zip(groups, shares, strict=True)
            )
            print_table(
                [_HOURS, _OUTAGES, Column("AVAILABILITY", right=True), args.by.strip().upper()],
                rows,
            )


def _csv_rows(report: Json) -> Iterator[list[object]]:
    yield ["section", "name", "reason", "value", "unit"]
    for name in ("since", "until"):
        yield ["summary", name, "", format_time(report[name]), "local time"]
    yield ["summary", "availability", "", report["availability"], "fraction"]
    for name, hours in report["node_hours"].items():
        yield ["summary", name, "", hours, "node-hours"]
    for name in ("not_running", "not_running_planned", "not_running_unplanned"):
        yield ["instance", name, "", report[f"{name}_s"], "seconds"]
    yield ["summary", "outages", "", report["outages"], "count"]
    for name, value in report["time_to_repair"].items():
        unit = "seconds" if name.endswith("_s") else "count"
        yield ["time_to_repair", name.removesuffix("_s"), "", value, unit]
    for entry in report["by_reason"]:
        yield ["by_reason", _cause(entry), entry["reason"], entry["node_hours"], "node-hours"]
    for node in report["worst_nodes"]:
        yield ["worst_nodes", node["host"], "", node["node_hours"], "node-hours"]
        yield ["node_outages", node["host"], "", node["outages"], "count"]
    for group in report.get("groups", ()):
        yield ["group_availability", group["name"], "", group["availability"], "fraction"]
        yield ["group_lost", group["name"], "", group["node_hours"], "node-hours"]
        yield ["group_outages", group["name"], "", group["outages"], "count"]


def _print(report: Json, asked_since: float) -> None:
    print_table([Column("", 15), ""], _summary(report, asked_since), header=False)
    if not report["by_reason"]:
        return
    lost = report["node_hours"]["lost"]
    reasons = (
        [_hours(e["node_hours"]), f"{e['node_hours'] / lost:.1%}", _cause(e), e["reason"]]
        for e in report["by_reason"]
    )
    nodes = ([_hours(n["node_hours"]), n["outages"], n["host"]] for n in report["worst_nodes"])
    print()
    print_table([_HOURS, Column("SHARE", right=True), "CAUSE", "REASON"], reasons)
    print()
    print_table([_HOURS, _OUTAGES, "WORST NODES"], nodes)


def _summary(report: Json, asked_since: float) -> Iterator[tuple[str, str]]:
    since, until, hours = report["since"], report["until"], report["node_hours"]
    span = f"{format_time(since)} to {format_time(until)} ({format_duration(until - since)})"
    yield "Period", span
    if since > asked_since:
        why = "resource.history has dropped what came before" if report["truncated"] else ""
        yield "", why or "history begins there"
    if report["imported_s"]:
        span = format_duration(report["imported_s"])
        yield "", f"the first {span} are from an imported log, which tells only of drains"
    if (share := report["availability"]) is None:
        yield "Availability", "none: no node was in service"
    else:
        headline = f"{min(share, 0.99999) if hours['lost'] else share:.3%}"
        if hours["lost"]:
            parts = (f"{_percent(hours[kind] / hours['total'])} {kind}" for kind in _KINDS)
            headline += f" (lost: {', '.join(parts)})"
        yield "Availability", headline
    amounts = f"{_hours(hours['lost'])} lost of {_hours(hours['total'])}"
    if hours["lost"]:
        amounts += f" ({', '.join(f'{_hours(hours[kind])} {kind}' for kind in _KINDS)})"
    yield "Node-hours", amounts
    if down_s := report["not_running_s"]:
        parts = (f"{format_duration(report[f'not_running_{kind}_s'])} {kind}" for kind in _KINDS)
        yield "Rank 0 down", f"{format_duration(down_s)} ({', '.join(parts)})"
    if hours["excluded"]:
        yield "Not counted", f"{_hours(hours['excluded'])} node-hours of excluded nodes"
    repair = report["time_to_repair"]
    yield "Outages", f"{report['outages']}, of which {repair['repairs']} were repaired"
    if repair["repairs"]:
        names = {"median": "median_s", "mean": "mean_s", "90%": "p90_s", "longest": "max_s"}
        times = (f"{name} {format_duration(repair[key])}" for name, key in names.items())
        yield "Time to repair", ", ".join(times)


def _cause(entry: Json) -> str:
    return str(entry["source"] or entry["cause"])


def _percent(share: float) -> str:
    """A share as a percentage. A tiny loss is rounded up, so that it does not show as zero."""
    return f"{max(share, 0.00001):.3%}" if share else "0%"


def _hours(hours: float) -> str:
    """A number of hours, with enough digits that one second does not show as zero."""
    return f"{hours:,.2f}" if hours >= 0.1 else f"{hours:.6f}" if hours else "0"
