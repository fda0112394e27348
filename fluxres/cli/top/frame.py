"""One screenful: the totals, the map, its legend and the tables, each in its share of the rows."""

import time

from rich.text import Text

from fluxres.cli.resource.health import CAP_WARNING
from fluxres.cli.top.board import BUSY, Board, State
from fluxres.cli.top.nodemap import PARTLY_BUSY, lay_out, paint
from fluxres.cli.top.tables import Table, tables
from fluxres.cli.top.text import fit, pad
from fluxres.model.idset import IdSet

_STARTING = "incomplete: waiting for ranks to join, or for hwloc to answer"


def frame(board: Board, width: int, height: int, now: float) -> list[Text]:
    """At most `height` lines, of at most `width` columns."""
    states = board.states()
    # The map's share is fixed, so that it keeps its shape as the tables come and go.
    layout = lay_out(board.nodes, board.racks, width, max(1, height * 2 // 5))
    lines = [_totals(board, width, now)]
    if notice := board.notice or ("" if board.update.complete else _STARTING):
        lines.append(Text(fit(notice, width), "bold red"))
    if board.is_capped:
        lines.append(Text(fit(CAP_WARNING, width), "bold red"))
    lines += [*paint(layout, states), *_legend(states, layout.scale, width)]
    below = tables(board, states, now)
    for table, count in zip(below, _shares(below, height - len(lines)), strict=True):
        lines += table.lines(width, count) if count else []
    for line in lines:
        line.truncate(width)
        line.rstrip()
    return lines[:height]


def _totals(board: Board, width: int, now: float) -> Text:
    every, up = board.update.resources, board.update.resources.select(board.update.up)
    parts = [f"{up.nnodes}/{len(board.nodes.ranks)} nodes up", f"{up.ncores} cores"]
    parts += [f"{up.ngpus} GPUs"] if every.ngpus else []
    totals = ", ".join(parts)
    if board.jobs:
        totals += f"; {board.jobs['running']} running, {board.jobs['queued']} queued"
    clock = time.strftime(" %H:%M:%S", time.localtime(now))
    room = width - len(clock)
    return Text(pad(totals, room) + clock if len(totals) <= room else fit(totals, width), "bold")


def _legend(states: dict[State, IdSet], scale: str, width: int) -> list[Text]:
    entries = [
        Text.assemble((state.symbol, state.style), f" {len(ranks)} {state.name}")
        for state, ranks in states.items()
    ]
    if scale and BUSY in states:
        entries.append(Text.assemble((PARTLY_BUSY.symbol, PARTLY_BUSY.style), " partly busy"))
    if scale:
        entries.append(Text(f"(a cell is the worst of {scale})", "dim"))
    lines: list[Text] = []
    for entry in entries:
        if lines and len(lines[-1]) + 2 + len(entry) <= width:
            lines[-1].append("  ").append(entry)
        else:
            lines.append(Text().append(entry))
    return lines


def _shares(below: list[Table], room: int) -> list[int]:
    """Rows are dealt out in turn. A table's first costs two lines, with its titles."""
    counts = [0] * len(below)
    for turn in range(room):
        for at, table in enumerate(below):
            if counts[at] == turn < table.size and room >= (cost := 1 if turn else 2):
                counts[at], room = turn + 1, room - cost
    return counts
