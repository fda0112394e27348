"""Sum what jobs have used, for each user, account or queue."""

import sys
from collections.abc import Iterator

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError, one_of
from fluxres.cli.instance import ask
from fluxres.cli.output import Column, print_json, print_table, warn, write_csv
from fluxres.model.duration import format_duration
from fluxres.model.timestamp import format_time
from fluxres.process.users import user_name
from fluxres.wire.message import Json

EXAMPLE = """\
fluxres usage --since -30d
fluxres usage --since 2027-01-01 --until 2027-02-01 --by account --csv"""

NOTES = """\
Hours are those within the period, also of jobs that still run, and of runs
that were requeued. A job is counted, with its wait, when it ends. It waits
from when its dependencies are met until its first start.

CPU is the tasks' CPU time over the time of the cores that they held. MEMORY is
the peak on a job's fullest node over what it asked for, weighted by run time.
TIME is run time over time limits. Each leaves out the jobs that asked for
none, or were not measured.

Totals are kept by day for ever. Where single jobs are no longer kept, the
period is widened to whole days, and the command says so.

With access.private-mode, a guest sees only their own jobs."""

_RATIOS = {"CPU": "cpu_efficiency", "MEMORY": "memory_efficiency", "TIME": "time_efficiency"}


def configure(parser: Parser) -> None:
    parser.add("--since TIME", "the start (default: the first job)", type=arguments.past_time)
    parser.add("--until TIME", "the end (default: now)", type=arguments.past_time)
    kinds = one_of(["user", "account", "queue"])
    parser.add("--by WHAT", "user (the default), account or queue", type=kinds, default="user")
    parser.add_no_header()
    parser.add_json()
    parser.add_flag("--csv", help="print CSV")


def run(args: Args) -> None:
    if args.json and args.csv:
        raise UsageError("--json and --csv are two formats: give one")
    period = {"since": args.since, "until": args.until}
    report = ask("job-manager.usage", {"by": args.by} | period)
    for key, asked in period.items():
        if report[key] != asked:
            moved = format_time(report[key])
            warn(f"--{key} was moved to {moved}: only that day's totals are still kept")
    rows, total = [_named(row, args.by) for row in report["rows"]], report["total"]
    del total["name"]
    pools = list(total["licence_hours"])
    if args.json:
        print_json(report | {"by": args.by, "rows": rows})
    elif args.csv:
        lines = _csv_rows(
            [*(["user", "userid"] if args.by == "user" else [args.by]), *total], rows, pools
        )
        write_csv(sys.stdout, list(lines)[args.no_header :])
    else:
        _print(args.by, rows, total, pools, header=not args.no_header)


def _named(row: Json, by: str) -> Json:
    name, figures = row["name"], {key: value for key, value in row.items() if key != "name"}
    who = {"user": user_name(int(name)), "userid": int(name)} if by == "user" else {by: name}
    return who | figures


def _csv_rows(columns: list[str], rows: list[Json], pools: list[str]) -> Iterator[list[object]]:
    keys = [key for key in columns if key != "licence_hours"]
    yield [*keys, *(f"licence_hours.{pool}" for pool in pools)]
    for row in rows:
        cells = [*(row[key] for key in keys), *(row["licence_hours"].get(p, 0.0) for p in pools)]
        yield [round(cell, 6) if isinstance(cell, float) else cell for cell in cells]


def _print(by: str, rows: list[Json], total: Json, pools: list[str], *, header: bool) -> None:
    titles = ["JOBS", "FAILED", "CORE-H", "GPU-H", *(f"{pool}-H" for pool in pools)]
    titles += ["MEAN-WAIT", "MAX-WAIT", *_RATIOS]
    lines = [[row[by] or "-", *_cells(row, pools)] for row in rows]
    lines += [["total", *_cells(total, pools)]] if header and len(rows) != 1 else []
    print_table([by.upper(), *(Column(t, right=True) for t in titles)], lines, header=header)


def _cells(row: Json, pools: list[str]) -> list[object]:
    hours = [row["core_hours"], row["gpu_hours"], *(row["licence_hours"].get(p, 0) for p in pools)]
    waits = row["mean_wait_s"], row["max_wait_s"]
    return [
        row["jobs"],
        row["failed"] + row["timeout"],
        *(
            f"{amount:.1f}" if amount >= 1 else f"{amount:.3f}" if amount else "0"
            for amount in hours
        ),
        *("-" if wait_s is None else format_duration(round(wait_s, 3)) for wait_s in waits),
        *("-" if row[key] is None else f"{row[key]:.0%}" for key in _RATIOS.values()),
    ]
