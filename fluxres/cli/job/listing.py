"""List the jobs that are queued or running, with what each queued one waits for."""

import re
import time

from fluxres.cli.arguments import Args, Parser, typed
from fluxres.cli.output import Column, print_json, print_table
from fluxres.client import Client
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, brief, quote
from fluxres.wire.message import Json

EXAMPLE = "fluxres jobs\nfluxres jobs -a --json"

_IDS = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_MAX_IDS = 1_000_000
_COLUMNS = (
    Column("JOBID", 6, right=True),
    Column("NAME", 10),
    Column("STATE", 9),
    Column("NTASKS", right=True),
    Column("NNODES", right=True),
    Column("TIME", 8, right=True),
    Column("INFO"),
)


def _ids(text: str) -> list[range]:
    ranges = []
    for item in text.replace(",", " ").split() or [text]:
        if not (match := _IDS.fullmatch(item)) or int(match[1]) > int(match[2] or match[1]):
            raise InputError(
                f"{quote(item)} is neither a job's id, such as 12, nor a range of them"
            )
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return ranges


def add_ids(parser: Parser) -> None:
    parser.add_argument(
        "ids", nargs="*", type=typed(_ids), metavar="ID", help="such as 12 or 1-500"
    )


def ids_of(args: Args) -> list[int] | None:
    ranges = [one for word in args.ids for one in word]
    if sum(map(len, ranges)) > _MAX_IDS:
        raise InputError(f"that is over {_MAX_IDS} jobs: name fewer")
    return sorted({id_ for one in ranges for id_ in one}) or None


def configure(parser: Parser) -> None:
    add_ids(parser)
    parser.add_flag("-a", "--all", help="the jobs that have ended too")
    parser.add_flag("-n", "--no-header", help="leave out the header")
    parser.add_json()


def run(args: Args) -> None:
    ids = ids_of(args)
    with Client() as client:
        pages = client.stream("job-manager.list", {"ids": ids, "all": args.all})
        rows = [row for page in pages for row in page["jobs"]]
    if args.json:
        print_json(rows)
    else:
        print_table(_COLUMNS, map(_cells, rows), header=not args.no_header)


def _cells(row: Json) -> list[object]:
    ran_s = row["t_start"] and max(0, (row["t_end"] or time.time()) - row["t_start"])
    return [
        row["id"],
        brief(row["name"], 24),
        row["state"],
        row["ntasks"],
        row["nnodes"] or "-",
        "-" if ran_s is None else format_duration(round(ran_s, 1)),
        brief(row["reason"], 300) or brief(row["nodelist"]),
    ]
