"""List the maintenance windows that are under way or ahead."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.output import print_json, print_table
from fluxres.cli.resource.groups import add_groups, ask_ranks
from fluxres.cli.users import user_of
from fluxres.model.errors import brief
from fluxres.model.idset import IdSet
from fluxres.model.timestamp import format_time

EXAMPLE = "fluxres resource maintenance list"

_TITLES = ("ID", "STATE", "START", "END", "BY", "NODELIST", "REASON")


def configure(parser: Parser) -> None:
    add_groups(parser)
    parser.add_no_header()
    parser.add_json()


def run(args: Args) -> None:
    windows = ask("resource.maintenance-list")["maintenance"]
    if ranks := ask_ranks(args):
        windows = [w for w in windows if not ranks.isdisjoint(IdSet.parse(w["ranks"]))]
    if args.json:
        print_json(windows)
        return
    rows = (
        [
            window["id"],
            "active" if window["begun"] else "ahead",
            *(format_time(window[key]) for key in ("start", "end")),
            user_of(window),
            window["nodelist"],
            brief(window["reason"], 300),
        ]
        for window in windows
    )
    print_table(_TITLES, rows, header=not args.no_header)
