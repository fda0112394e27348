"""List the reservations that are under way or ahead. One that recurs shows its nearest times."""

import time

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.output import print_json, print_table
from fluxres.model.duration import format_duration
from fluxres.model.errors import brief
from fluxres.model.timestamp import format_time
from fluxres.process.users import user_name

EXAMPLE = "fluxres resource reservation list"

_TITLES = ("ID", "STATE", "START", "END", "EVERY", "USERS", "NODELIST", "REASON")


def configure(parser: Parser) -> None:
    parser.add_no_header()
    parser.add_json()


def run(args: Args) -> None:
    windows = ask("resource.reservation-list")["reservations"]
    if args.json:
        print_json(windows)
        return
    rows = (
        [
            window["id"],
            "active" if window["start"] <= time.time() else "ahead",
            *(format_time(window[key]) for key in ("start", "end")),
            format_duration(window["every"]) if "every" in window else "-",
            brief(",".join(map(user_name, window["users"]))),
            window["nodelist"],
            brief(window["reason"], 300),
        ]
        for window in windows
    )
    print_table(_TITLES, rows, header=not args.no_header)
