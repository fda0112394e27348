"""Plan a window in which nodes are out of service.

Until it starts, only jobs whose time limit ends before it start on those nodes. At its start they
are put down, which ends what still runs. At its end they come back, through their health check.
A window is refused if a running job may not end in time, unless --force is given.
"""

import contextlib
import time

from fluxres.cli.arguments import Args, Parser, UsageError, future_time, span
from fluxres.cli.output import print_json, warn
from fluxres.cli.resource.impact import Job, jobs_on, show_impact
from fluxres.cli.resource.targets import LATE_S, add_targets, require_targets, targets_and_reason
from fluxres.cli.users import sudo_user
from fluxres.client import Client
from fluxres.model.errors import InputError, brief, count_of
from fluxres.model.timestamp import format_time, parse_time

EXAMPLE = """\
fluxres resource maintenance add --under rack3 --start 'sat 6am' --duration 4h new PDUs
fluxres resource maintenance add 'n[0-15]' --start 22:00 --end 01:30 firmware"""
NOTES = """
Each window has a drain of its own, so a node is down until its last window ends. An excluded or
removed node gets the drain too. A host that the config lacks for a time is in its windows again
when it returns. A window that has passed while rank 0 was away ends no job.
"""


def configure(parser: Parser) -> None:
    add_targets(parser)
    parser.late_flags |= {"--json", "--under", "--force"}
    add_times(parser)
    parser.add_flag("-f", "--force", help="plan it even if it will end jobs that run now")


def add_times(parser: Parser) -> None:
    parser.add("--start --at TIME", "such as now, +2h or 22:00", type=future_time)
    parser.add("--end --until TIME", "a time of day is the first after the start")
    parser.add("--duration --for TIME", "in place of --end", type=span)


def run(args: Args) -> None:
    require_targets(args)
    times = times_of(args)
    with Client() as client:
        request = targets_and_reason(client, args) | times | sudo_user()
        request |= {"dry_run": args.dry_run, "force": args.force}
        window = client.rpc("resource.maintenance-add", request)
        when = f"from {format_time(window['start'])} to {format_time(window['end'])}"
        if args.dry_run:
            action = f"would take down, {when},"
            window = show_impact(client, action, window, window["start"], is_quiet=args.json)
        else:
            if not args.json:
                print(f"maintenance {window['id']}: {window['nodelist']}, {when}", flush=True)
            with contextlib.suppress(OSError):  # The window is planned, even if jobs are not known.
                _warn_of_jobs(jobs_on(client, window["ranks"], window["start"]))
    if args.json:
        print_json(window)


def _warn_of_jobs(jobs: list[Job]) -> None:
    if late := [str(job["id"]) for job in jobs if job["stopped"]]:
        count, ids = count_of(len(late), "job"), brief(", ".join(late))
        warn(f"{count} may still run at its start, and would be ended then: {ids}")


def times_of(args: Args) -> dict[str, float]:
    if args.start is None or (args.end is None) == (args.duration is None):
        raise UsageError(
            "give --start, and either --duration or --end: such as --start 22:00 --duration 2h"
        )
    if args.start < time.time() - LATE_S:
        raise InputError(f"--start {format_time(args.start)} has passed: give a later time, or now")
    if args.end is None:
        return {"start": args.start, "end": args.start + args.duration}
    try:
        end = parse_time(args.end, time.time(), ahead=True, base=args.start)
    except InputError as error:
        raise UsageError(f"--end: {error}") from None
    return {"start": args.start, "end": end}
