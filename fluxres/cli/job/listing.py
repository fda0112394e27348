"""List the jobs that are queued or running, with what each queued one waits for."""

import json
import time
from collections.abc import Iterable, Iterator

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.job import filters
from fluxres.cli.job.ids import add_ids, ids_of
from fluxres.client import Client
from fluxres.model.duration import format_duration
from fluxres.model.errors import brief
from fluxres.wire.message import Json

EXAMPLE = """\
fluxres jobs
fluxres jobs -f failed,timeout --since -2h --name 'fit*'
fluxres jobs -a --json"""

_TITLES = ["JOBID", "NAME", "STATE", "NTASKS", "NNODES", "TIME", "INFO"]
_LEAST_WIDTHS = [6, 10, 9, 6, 6, 8]


def configure(parser: Parser) -> None:
    add_ids(parser)
    parser.add_flag("-a", "--all", help="the jobs that have ended too")
    filters.add_filters(parser)
    parser.add_no_header()
    parser.add_json()


def run(args: Args) -> None:
    ids = ids_of(args)
    with Client() as client:
        pages = filters.pages(client, args, ids)
        if args.json:
            _print_json(pages)
        else:
            print_rows(pages, header=not args.no_header)


def _print_json(pages: Iterator[list[Json]]) -> None:
    before = "["
    for rows in pages:
        print(before, json.dumps(rows)[1:-1], sep="", end="")
        before = ", "
    print("[]" if before == "[" else "]")


def print_rows(pages: Iterable[list[Json]], *, header: bool) -> None:
    """Each page is printed as it comes. A column widens if a later page needs that."""
    widths, lines = _LEAST_WIDTHS, [_TITLES] if header else []
    for rows in pages:
        now = time.time()
        lines += [_cells(row, now) for row in rows]
        widths = [max(w, *(len(line[at]) for line in lines)) for at, w in enumerate(widths)]
        _print_lines(lines, widths)
        lines = []
    _print_lines(lines, widths)


def _print_lines(lines: list[list[str]], widths: list[int]) -> None:
    layout = "{{:>{}}} {{:{}}} {{:{}}} {{:>{}}} {{:>{}}} {{:>{}}} {{}}\n".format(*widths)
    print("".join(layout.format(*line) for line in lines), end="", flush=True)


def _cells(row: Json, now: float) -> list[str]:
    ran_s = row["t_start"] and max(0, (row["t_end"] or now) - row["t_start"])
    info = brief(row["reason"], 300) or brief(row["nodelist"])
    if row["state"] == "queued" and row["t_estimate"]:
        info = f"starts {estimate(row['t_estimate'], now)}; {info}"
    return [
        str(row["id"]),
        brief(row["name"], 24),
        row["state"],
        str(row["ntasks"]),
        str(row["nnodes"] or "-"),
        "-" if ran_s is None else format_duration(round(ran_s, 1)),
        info,
    ]


def estimate(timestamp: float, now: float) -> str:
    if (left_s := round(timestamp - now)) < 1:
        return "soon"
    unit_s = 60 if 90 < left_s < 3600 else 1 if left_s < 3600 else 1800 if left_s < 86400 else 43200
    return f"in about {format_duration(round(left_s / unit_s) * unit_s)}"
