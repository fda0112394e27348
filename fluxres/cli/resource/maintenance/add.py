"""Plan a window in which nodes are out of service.

Until it starts, only jobs whose time limit ends before it start on those nodes. At its start they
are put down, which ends what still runs. At its end they come back, through their health check.
A window is refused if a running job may not end in time, unless --force is given.
"""

import contextlib
import time

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import print_json, warn
from fluxres.cli.resource import order
from fluxres.cli.resource.impact import jobs_on, show_impact
from fluxres.client import Client
from fluxres.model.errors import InputError, brief, count_of
from fluxres.model.timestamp import format_time, parse_time

EXAMPLE = """\
fluxres resource maintenance add --under rack3 --start 'sat 6am' --duration 4h new PDUs
fluxres resource maintenance add 'n[0-15]' --start 22:00 --end 01:30 firmware"""


def configure(parser: Parser) -> None:
    order.add_targets(parser)
    parser.late_flags = {*parser.late_flags, "--json", "--under", "--force"}
    add = parser.add_argument
    add("--start", "--at", type=order.moment, metavar="TIME", help="such as now, +2h or 22:00")
    add("--end", "--until", metavar="TIME", help="a time of day is the first after the start")
    add("--duration", "--for", type=order.span, metavar="TIME", help="in place of --end")
    parser.add_flag("-f", "--force", help="plan it even if it will end jobs that run now")


def run(args: Args) -> None:
    order.check_targets(args)
    times = _times(args)
    with Client() as client:
        request = order.targets_of(client, args) | times | order.who()
        request |= {"dry_run": args.dry_run, "force": args.force}
        window = client.rpc("resource.maintenance-add", request)
        when = f"from {format_time(window['start'])} to {format_time(window['end'])}"
        if args.dry_run:
            action = f"would take down, {when},"
            window = show_impact(client, action, window, window["start"], is_quiet=args.json)
        else:
            if not args.json:
                print(f"maintenance {window['id']}: {window['nodelist']}, {when}", flush=True)
            jobs = []
            with contextlib.suppress(OSError):  # The window stands, whether or not jobs are known.
                jobs = jobs_on(client, window["ranks"], window["start"])
            if late := [str(job["id"]) for job in jobs if job["stopped"]]:
                warn(
                    f"{count_of(len(late), 'job')} may still run at its start, and would be ended "
                    f"then: {brief(', '.join(late))}"
                )
    if args.json:
        print_json(window)


def _times(args: Args) -> dict[str, float]:
    if args.start is None or (args.end is None) == (args.duration is None):
        raise UsageError(
            "give --start, and either --duration or --end: such as --start 22:00 --duration 2h"
        )
    if args.start < time.time() - order.LATE_S:
        raise InputError(f"--start {format_time(args.start)} has passed: give a later time, or now")
    if args.end is None:
        return {"start": args.start, "end": args.start + args.duration}
    try:
        return {
            "start": args.start,
            "end": parse_time(args.end, time.time(), ahead=True, base=args.start),
        }
    except InputError as error:
        raise UsageError(f"--end: {error}") from None
