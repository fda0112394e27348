"""Show a broker's recent log. Rank 0's also has the warnings and errors of all the others."""

import datetime

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.instance import rank_of
from fluxres.cli.output import in_color, paint, print_json
from fluxres.client import Client
from fluxres.model.errors import inert
from fluxres.wire.message import Json

EXAMPLE = "fluxres dmesg --follow\nfluxres dmesg -H --rank 3"

_LEVEL_COLORS = {"critical": "red", "error": "red", "warning": "bold"}


def configure(parser: Parser) -> None:
    parser.add_flag("-f", "--follow", help="go on showing new messages")
    parser.add_flag("-n", "--new", help="with --follow, leave out the old messages")
    parser.add_flag("-H", "--human", help="show local times, and offsets within a minute")
    parser.add_flag("-d", "--delta", help="with --human, count from the message before")
    parser.add_flag("-C", "--clear", help="empty the log, and show nothing")
    parser.add_flag("-c", "--read-clear", help="show the log, and then empty it")
    parser.add_color()
    parser.add_rank()
    parser.add_json()


def run(args: Args) -> None:
    if args.delta and not args.human:
        raise UsageError("--delta changes the times of --human: give both")
    with Client() as client:
        rank = rank_of(client, args.rank)
        if not args.clear:
            show = print_json if args.json else _Printer(args).print
            ask = {"follow": args.follow} | ({"nobacklog": True} if args.new else {})
            for entry in client.stream("broker.dmesg", ask, rank=rank):
                show(entry)
        if args.clear or args.read_clear:
            client.rpc("log.clear", rank=rank)


class _Printer:
    def __init__(self, args: Args) -> None:
        self._args, self._color = args, in_color(args.color)
        self._origin = 0.0  # The time from which --human counts.

    def print(self, entry: Json) -> None:
        when = paint(self._time(entry["timestamp"]), "green", self._color)
        name = inert(f"{entry['name']}.{entry['level']}[{entry['rank']}]")
        text = "\n    ".join(map(inert, entry["message"].split("\n")))
        text = paint(text, _LEVEL_COLORS.get(entry["level"], ""), self._color)
        print(f"{when} {paint(name, 'yellow', self._color)}: {text}", flush=True)

    def _time(self, timestamp: float) -> str:
        if not self._args.human:
            return f"{datetime.datetime.fromtimestamp(timestamp, datetime.UTC):%FT%T.%fZ}"
        if timestamp // 60 != self._origin // 60:
            self._origin = timestamp
            return f"[{datetime.datetime.fromtimestamp(timestamp):%b%d %R}]"
        offset = timestamp - self._origin
        if self._args.delta:
            self._origin = timestamp
        return f"[{offset:+11.6f}]"
