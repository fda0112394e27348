"""What commands print: tables, JSON and warnings. Users' text in them stays text."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fluxres.model.errors import inert
from fluxres.model.resources import ResourceSet
from fluxres.model.size import format_size
from fluxres.wire.message import Json


class Column(NamedTuple):
    title: str
    width: int = 0  # The least. A longer value widens the whole column.
    right: bool = False


def print_table(
    columns: Sequence[Column], rows: Iterable[Sequence[object]], *, header: bool
) -> None:
    lines = [[column.title for column in columns]] if header else []
    lines += [[inert(str(cell)) for cell in row] for row in rows]
    widths = [max([c.width, *(len(line[i]) for line in lines)]) for i, c in enumerate(columns)]
    widths[-1] = 0
    for line in lines:
        cells = zip(line, columns, widths, strict=True)
        print(
            " ".join(cell.rjust(w) if column.right else cell.ljust(w) for cell, column, w in cells)
        )


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def in_color(when: str) -> bool:
    return sys.stdout.isatty() if when == "auto" else when == "always"


def warn(text: str) -> None:
    print(f"fluxres: warning: {inert(text)}", file=sys.stderr)


def short_time(timestamp: float) -> str:
    return time.strftime("%b%d %H:%M", time.localtime(timestamp))


def counts_line(resources: ResourceSet) -> str:
    return f"{resources.nnodes} Nodes, {resources.ncores} Cores, {resources.ngpus} GPUs"


def counts_json(resources: ResourceSet) -> Json:
    return {
        "nnodes": resources.nnodes,
        "ncores": resources.ncores,
        "ngpus": resources.ngpus,
        "memory_bytes": resources.memory_bytes,
        "ranks": str(resources.ranks),
        "nodelist": str(resources.hosts),
    }


def memory_range(resources: ResourceSet) -> str:
    sizes = sorted(resources.memory)
    return "-".join(dict.fromkeys(map(format_size, sizes[:1] + sizes[-1:])))
