"""The map: the most detailed picture that fits. A cell shows the worst of its nodes."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from rich.cells import cell_len
from rich.text import Text

from fluxres.cli.top.board import BUSY, Rack, State
from fluxres.cli.top.text import fit, pad
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

T = TypeVar("T")

PARTLY_BUSY = State("+", "partly busy", "green")

_MAX_NAMED = 64
_MAX_LABEL = 20
_MIN_CELLS_IN_RACK = 4
_RUN = 10  # Cells between two spaces.

Row = list[str | IdSet]  # Text, and cells.


class Layout(NamedTuple):
    rows: list[Row]
    scale: str = ""  # What a cell stands for, unless that is one node.


@functools.lru_cache(maxsize=2)
def lay_out(nodes: Nodes, racks: tuple[Rack, ...], width: int, height: int) -> Layout:
    """It loops over nodes, so it is done once for each size of the screen."""
    if len(nodes.ranks) <= _MAX_NAMED and len(rows := _named(nodes, racks, width)) <= height:
        return Layout(rows)
    if not racks:
        scale, rows = _strip(list(nodes.hosts), [[rank] for rank in nodes.ranks], width, height)
        return Layout(rows, _nodes(scale))
    for layout in (_in_columns, _side_by_side):
        if found := layout(racks, width, height):
            return found
    names, members = [rack.name for rack in racks], [list(rack.ranks) for rack in racks]
    scale, rows = _strip(names, members, width, height)
    return Layout(rows, f"{scale} racks" if scale > 1 else "a rack")


def paint(layout: Layout, states: dict[State, IdSet]) -> list[Text]:
    lines = []
    for row in layout.rows:
        lines.append(line := Text())
        for part in row:
            if isinstance(part, str):
                line.append(part)
                continue
            state = next(state for state, ranks in states.items() if not ranks.isdisjoint(part))
            if state is BUSY and not part <= states[BUSY]:
                state = PARTLY_BUSY
            line.append(state.symbol, state.style)
    return lines


def _named(nodes: Nodes, racks: tuple[Rack, ...], width: int) -> list[Row]:
    """`rack0  . n0  # n1`"""
    names = dict(zip(nodes.ranks, _labels(list(nodes.hosts)), strict=True))
    racks = racks or (Rack("", nodes.ranks),)
    rows: list[Row] = []
    for label, rack in zip(_labels([rack.name for rack in racks]), racks, strict=True):
        lead = f"{label}  " if label else ""
        each = 4 + max(map(cell_len, names.values()), default=0)
        for ranks in _chunks(list(rack.ranks), (width - cell_len(lead) + 2) // each):
            rows.append([lead, *(part for r in ranks for part in (IdSet([r]), f" {names[r]}  "))])
            lead = pad("", cell_len(lead))
    return rows


def _in_columns(racks: tuple[Rack, ...], width: int, height: int) -> Layout | None:
    """`rack0 ..##..  rack2 ..D...`. A rack that is too wide takes several rows."""
    labels = _labels([rack.name for rack in racks])
    lead = cell_len(labels[0]) + 1
    for scale, cells_in_rack in _splits(racks):
        length = max(1, min(cells_in_rack, width - lead))
        needed = sum(_ceil(len(rack.ranks), scale * length) for rack in racks)
        if (down := _ceil(needed, max(1, (width + 2) // (lead + length + 2)))) <= height:
            blocks: list[Row] = [
                [pad("" if i else label, lead), *cells, pad("", length - len(cells) + 2)]
                for label, rack in zip(labels, racks, strict=True)
                for i, cells in enumerate(_chunks(_cells(rack, scale), length))
            ]
            rows = [[part for block in blocks[i::down] for part in block] for i in range(down)]
            return Layout(rows, _nodes(scale))
    return None


def _side_by_side(racks: tuple[Rack, ...], width: int, height: int) -> Layout | None:
    """`rack0 ..## ..D. ....`: a row has the name of its first rack."""
    labels = _labels([rack.name for rack in racks])
    for scale, length in _splits(racks):
        in_row = (width - cell_len(labels[0])) // (length + 1)
        if in_row * height >= len(racks):
            rows: list[Row] = [[label] for label in labels[::in_row]]
            for at, cells in enumerate(_cells(rack, scale) for rack in racks):
                rows[at // in_row] += [" ", *cells, pad("", length - len(cells))]
            return Layout(rows, _nodes(scale))
    return None


def _splits(racks: tuple[Rack, ...]) -> list[tuple[int, int]]:
    """Ways to cut the largest rack: nodes in a cell, and cells. The finest comes first."""
    largest = max(len(rack.ranks) for rack in racks)
    scales = {1} | {_ceil(largest, cells) for cells in range(_MIN_CELLS_IN_RACK, largest)}
    return [(scale, _ceil(largest, scale)) for scale in sorted(scales)]


def _cells(rack: Rack, scale: int) -> list[IdSet]:
    return [IdSet(part) for part in _chunks(list(rack.ranks), scale)]


def _nodes(scale: int) -> str:
    return f"{scale} nodes" if scale > 1 else ""


def _strip(
    names: list[str], units: list[list[int]], width: int, height: int
) -> tuple[int, list[Row]]:
    """`n0 .......... ...D......`: a row has the name of its first unit, a node or a rack."""
    lead = min(_MAX_LABEL, max(map(len, names), default=0))
    length = max(1, (width - lead) // (_RUN + 1)) * _RUN
    scale = next(scale for scale in _scales() if scale * length * height >= len(units))
    cells = [IdSet(itertools.chain(*part)) for part in _chunks(units, scale)]
    rows: list[Row] = [[pad(fit(name, lead), lead)] for name in names[:: scale * length]]
    for at, run in enumerate(_chunks(cells, _RUN)):
        rows[at * _RUN // length] += [" ", *run]
    return scale, rows


def _labels(names: list[str]) -> list[str]:
    """All equally wide."""
    labels = [fit(name, _MAX_LABEL) for name in names]
    width = max(map(cell_len, labels), default=0)
    return [pad(label, width) for label in labels]


def _scales() -> Iterator[int]:
    """Round numbers, by which a person can count from a row's label to a cell."""
    return (step * 10**power for power in itertools.count() for step in (1, 2, 4, 5))


def _chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    size = max(1, size)
    return [items[at : at + size] for at in range(0, len(items), size)]


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
