"""Call reservations off, with all their later occurrences."""

from fluxres.cli.arguments import Args, Parser, whole_number
from fluxres.cli.instance import ask
from fluxres.cli.output import print_json
from fluxres.cli.users import sudo_user

EXAMPLE = "fluxres resource reservation cancel 3"


def configure(parser: Parser) -> None:
    parser.add("ids ID", "as listed", nargs="+", type=whole_number(1))
    parser.add_json()


def run(args: Args) -> None:
    reply = ask("resource.reservation-cancel", {"ids": args.ids} | sudo_user())
    if args.json:
        print_json(reply)
