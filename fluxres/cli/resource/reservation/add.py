"""Keep nodes for some users between two times.

Other users' jobs start on those nodes only if their time limit ends before the reservation. The
named users' jobs need no flag. No job is ended for a reservation.
"""

from fluxres.cli.arguments import Args, Parser, UsageError, span
from fluxres.cli.output import print_json
from fluxres.cli.resource.maintenance.add import add_times, times_of
from fluxres.cli.resource.targets import add_targets, require_targets, targets_and_reason
from fluxres.cli.users import sudo_user
from fluxres.client import Client
from fluxres.model.timestamp import format_time
from fluxres.process.users import userid_of

EXAMPLE = """\
fluxres resource reservation add --users alice,bob --start 'mon 9am' --duration 8h 'n[0-15]' demo
fluxres resource reservation add --users alice --start 22:00 --end 06:00 --every 1d n3 forecast"""


def configure(parser: Parser) -> None:
    add_targets(parser)
    parser.late_flags |= {"--json", "--under", "--force"}
    parser.add("--users NAME,...", "who may use the nodes", action="append", default=[])
    add_times(parser)
    parser.add("--every TIME", "have it recur, such as 1d or 7d", type=span)
    parser.add_flag("-f", "--force", help="even if other users' jobs may still run at its start")


def run(args: Args) -> None:
    require_targets(args)
    if not (names := [name for text in args.users for name in text.split(",") if name.strip()]):
        raise UsageError("--users is needed: say who may use the nodes")
    request = times_of(args) | {"users": [userid_of(name) for name in names]} | sudo_user()
    request |= {"every": args.every or 0, "dry_run": args.dry_run, "force": args.force}
    with Client() as client:
        window = client.rpc("resource.reservation-add", targets_and_reason(client, args) | request)
    if args.json:
        print_json(window)
        return
    title = "would reserve" if args.dry_run else f"reservation {window['id']}:"
    when = f"from {format_time(window['start'])} to {format_time(window['end'])}"
    print(f"{title} {window['nodelist']}, {when}")
