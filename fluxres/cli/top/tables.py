"""The tables under the map. Only the rows that are shown are worded."""

import itertools
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from fluxres.cli.formatfield import LAST_DATE
from fluxres.cli.output import short_time
from fluxres.cli.top.board import NOT_READY, OFFLINE, TORPID, Board, State
from fluxres.cli.top.text import fit, pad
from fluxres.cli.users import user_of
from fluxres.model.idset import IdSet
from fluxres.model.size import format_size
from fluxres.model.windows import Window
from fluxres.wire.message import Json

Cells = tuple[object, ...]

# Keys of an event's context.
_WORDS = ("reason", "cause")
_TIMES = ("start", "end", "deadline", "until", "last_alive")
_UNSAID = ("stop", "seq", "idset", "ranks", "nodelist", "online", "overwrite", "source", "userid")


class Table(NamedTuple):
    titles: tuple[str, ...]
    size: int
    rows: Iterable[Cells]
    is_whole: bool = True  # Whether `size` counts all that there are.

    def lines(self, width: int, count: int) -> list[Text]:
        """The titles and `count` rows. The last column takes what room is left."""
        most = [max(12, width // 4)] * (len(self.titles) - 1) + [width]
        rows = [
            list(map(fit, row, most)) for row in (self.titles, *itertools.islice(self.rows, count))
        ]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        head, *body = ("  ".join(map(pad, row, widths)).rstrip() for row in rows)
        more = f" {count} of {self.size}" if self.is_whole and count < self.size else ""
        room = width - len(more)
        title = Text(pad(fit(head, room), room) + more, "reverse")
        return [title, *(Text(fit(line, width)) for line in body)]


def tables(board: Board, states: dict[State, IdSet], now: float) -> list[Table]:
    """The tables that have rows, the most pressing first."""
    faults = [state for state in (OFFLINE, TORPID, NOT_READY) if state in states]
    windows, jobs = board.update.maintenance, board.jobs or {"running": 0, "jobs": []}
    queues = [q for q in board.queues if q["name"] or q["is_stopped"] or q["is_disabled"]]
    queues.sort(key=lambda queue: (-queue["queued"], -queue["running"]))
    every = [
        Table(
            ("DOWN", "STATE", "SINCE", "BY", "REASON"),
            len(faults) + len(board.drains),
            itertools.chain(
                (_fault(board, state, states[state]) for state in faults),
                _drains(board),
            ),
        ),
        Table(
            ("MAINTENANCE", "FROM", "UNTIL", "BY", "REASON"),
            len(windows),
            (_window(board, window) for window in windows),
        ),
        Table(
            ("QUEUE", "RUNNING", "QUEUED", "CORES", "GPUS", "MEMORY", "STATE"),
            len(queues),
            map(_queue, queues),
        ),
        Table(
            ("POOL", "HELD", "WAITING", "NOTE"),
            len(board.pools),
            itertools.starmap(_pool, sorted(board.pools.items(), key=_pressure)),
        ),
        Table(
            ("JOB", "NAME", "USER", "TIME", "LEFT", "NODES"),
            jobs["running"],
            (_job(job, now) for job in jobs["jobs"]),
        ),
        Table(
            ("TIME", "EVENT", "NODES", "DETAIL"),
            len(board.events),
            (_event(board, event, now) for event in board.events),
            is_whole=False,
        ),
    ]
    return [table for table in every if table.size]


def _fault(board: Board, state: State, ranks: IdSet) -> Cells:
    """There is no reason to give, so several hosts are listed in that column, which is wide."""
    if len(ranks) == 1:
        return _hosts(board, ranks), state.name, "", "", ""
    return f"{len(ranks)} nodes", state.name, "", "", _hosts(board, ranks)


def _drains(board: Board) -> Iterator[Cells]:
    busy, stopped = board.busy, board.down("stopped")
    for drain, ranks in board.drains.items():
        state = "drained" if ranks.isdisjoint(busy) else "draining"
        since = _when(drain.minute * 60)
        yield (
            _hosts(board, ranks),
            "stopped" if ranks <= stopped else state,
            since,
            drain.by,
            drain.reason,
        )


def _window(board: Board, window: Window) -> Cells:
    start, by = "now" if window.begun else _when(window.start), user_of(window._asdict())
    return (
        _hosts(board, window.ranks),
        start,
        _when(window.end),
        by,
        f"{window.title}: {window.reason}" if window.users else window.reason,
    )


def _queue(queue: Json) -> Cells:
    counts = (queue[key] for key in ("running", "queued", "cores", "gpus"))
    memory = format_size(queue["memory_bytes"]) if queue["memory_bytes"] else 0
    state = ", ".join(word for word in ("stopped", "disabled") if queue[f"is_{word}"])
    return queue["name"] or "(all)", *counts, memory, state


def _pressure(entry: tuple[str, Json]) -> tuple[bool, int, str]:
    name, pool = entry
    return not pool.get("error"), -pool["waiting"], name


def _pool(name: str, pool: Json) -> Cells:
    drained = "; ".join(f"{item} drained: {why}" for item, why in pool.get("drained", {}).items())
    return name, f"{pool['held']}/{pool['usable']}", pool["waiting"], pool.get("error") or drained


def _job(job: Json, now: float) -> Cells:
    left = _span(job["expiration"] - now) if job["expiration"] else "-"
    ran = _span(now - job["t_start"])
    return job["id"], job["name"], user_of(job), ran, left, job["nodelist"]


def _event(board: Board, event: Json, now: float) -> Cells:
    context, moment = event["context"], event["timestamp"]
    today = abs(now - moment) < 12 * 3600
    details = [context[key] for key in _WORDS if context.get(key)]
    details += [
        f"{key} {_when(value) if key in _TIMES else _plain(value)}"
        for key, value in context.items()
        if key not in (*_WORDS, *_UNSAID)
    ]
    return (
        time.strftime("%H:%M:%S", time.localtime(moment)) if today else _when(moment),
        event["name"],
        context.get("nodelist") or _hosts(board, IdSet.parse(context.get("idset", ""))),
        ", ".join(details),
    )


def _plain(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _hosts(board: Board, ranks: IdSet) -> str:
    return str(board.nodes.hosts_of(ranks))


def _when(timestamp: float) -> str:
    return short_time(min(timestamp, LAST_DATE))


def _span(seconds: float) -> str:
    whole = max(0, int(seconds))
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"
