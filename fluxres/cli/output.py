"""Prints tables, JSON and warnings. Control characters in users' text are spelled out."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TextIO

from fluxres.model.errors import inert
from fluxres.model.size import format_size
from fluxres.wire.message import Json

if TYPE_CHECKING:
    from fluxres.model.resources import ResourceSet

_COLORS = {"bold": 1, "red": 31, "green": 32, "yellow": 33, "blue": 34, "gray": 37}


class Column(NamedTuple):
    title: str
    width: int = 0  # The minimum. A longer value widens the whole column.
    right: bool = False


def print_table(
    columns: Sequence[Column | str], rows: Iterable[Sequence[object]], *, header: bool = True
) -> None:
    """Print rows in aligned columns. A plain title stands for a left-aligned column."""
    layout = [Column(column) if isinstance(column, str) else column for column in columns]
    lines = [[column.title for column in layout]] if header else []
    lines += [[inert(str(cell)) for cell in row] for row in rows]
    widths = [max([c.width, *(len(line[i]) for line in lines)]) for i, c in enumerate(layout)]
    widths[-1] = 0
    for line in lines:
        cells = zip(line, layout, widths, strict=True)
        print(*(cell.rjust(w) if column.right else cell.ljust(w) for cell, column, w in cells))


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def write_csv(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    import csv

    csv.writer(file, lineterminator="\n").writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """Put a quote before text that a spreadsheet would take for a formula."""
    if not isinstance(cell, str):
        return cell
    text = inert(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def in_color(when: str) -> bool:
    return sys.stdout.isatty() if when == "auto" else when == "always"


def paint(text: str, color: str, is_on: bool) -> str:
    return f"\033[{_COLORS[color]}m{text}\033[0m" if is_on and color else text


def tell(text: str) -> None:
    """Print one line to stderr, under the program's name."""
    print(f"fluxres: {inert(text)}", file=sys.stderr, flush=True)


def warn(text: str) -> None:
    tell(f"warning: {text}")


def short_time(timestamp: float) -> str:
    return time.strftime("%b%d %H:%M", time.localtime(timestamp))


def counts_line(resources: "ResourceSet") -> str:
    return f"{resources.nnodes} Nodes, {resources.ncores} Cores, {resources.ngpus} GPUs"


def counts_json(resources: "ResourceSet") -> Json:
    return {
        "nnodes": resources.nnodes,
        "ncores": resources.ncores,
        "ngpus": resources.ngpus,
        "memory_bytes": resources.memory_bytes,
        "ranks": str(resources.ranks),
        "nodelist": str(resources.hosts),
    }


def memory_range(resources: "ResourceSet") -> str:
    """The smallest and the largest memory of a node, such as 32G-64G."""
    sizes = sorted(resources.memory)
    return "-".join(dict.fromkeys(map(format_size, sizes[:1] + sizes[-1:])))
