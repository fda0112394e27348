"""What `top` knows of an instance, and the one state that it gives each node. No I/O."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from fluxres.cli.users import user_of
from fluxres.client.view import ResourceUpdate, View
from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.windows import ranks_in
from fluxres.wire.message import Json

MAX_ROWS = 100  # Of jobs, and of events.

_IMPLIED_EVENTS = ("up", "down", "pending", "checked")


class State(NamedTuple):
    symbol: str
    name: str
    style: str


OFFLINE = State("X", "offline", "bold white on red")
TORPID = State("T", "torpid", "bold white on magenta")
DRAINED = State("D", "drained", "bold black on yellow")
DRAINING = State("d", "draining", "bold yellow")
NOT_READY = State("?", "not ready", "bold magenta")
MAINTENANCE = State("M", "maintenance", "bold white on blue")
PLANNED = State("m", "planned", "bold blue")
EXCLUDED = State("-", "excluded", "dim")
BUSY = State("#", "busy", "green")
IDLE = State(".", "idle", "")


class Rack(NamedTuple):
    name: str
    ranks: IdSet


class Drain(NamedTuple):
    """As it is shown, so that drains that look the same share a row."""

    reason: str
    by: str
    minute: float

    @classmethod
    def of(cls, entry: Json) -> "Drain":
        by = user_of(entry) if entry["source"] == "admin" else entry["source"]
        return cls(entry["reason"], by, entry["timestamp"] // 60)


@dataclass
class Board:
    update: ResourceUpdate = field(default_factory=lambda: View().last)
    nodes: Nodes = field(default_factory=Nodes)  # All, even if their resources are unknown.
    racks: tuple[Rack, ...] = ()
    drains: dict[Drain, IdSet] = field(default_factory=dict)  # The newest first.
    is_capped: bool = False  # The health check has reached its cap.
    jobs: Json | None = None
    are_jobs_unknown: bool = False  # Tasks may run, but the job service cannot say where.
    queues: list[Json] = field(default_factory=list)
    pools: Json = field(default_factory=dict)
    events: deque[Json] = field(default_factory=lambda: deque(maxlen=MAX_ROWS))
    notice: str = ""  # Why the rest may be out of date.

    def take_status(self, status: Json) -> None:
        self.are_jobs_unknown = "allocated_error" in status
        entries = sorted(status["drain"].items(), key=lambda pair: -pair[1]["timestamp"])
        pairs = [
            (Drain.of(entry), IdSet.parse(ranks))
            for ranks, entry in entries
            if entry["source"] != "maintenance"  # Its window is listed.
        ]
        grouped = rankmap.group(pairs)
        self.drains = {drain: grouped[drain] for drain, _ in pairs}

    def take_events(self, events: list[Json]) -> None:
        self.events.extendleft(event for event in events if event["name"] not in _IMPLIED_EVENTS)

    def down(self, *causes: str) -> IdSet:
        return IdSet.union_of(self.update.why.get(cause, EMPTY) for cause in causes)

    @property
    def busy(self) -> IdSet:
        if self.are_jobs_unknown and not self.jobs:  # No drain may look finished.
            return self.down("drained", "stopped")
        return IdSet.parse(self.jobs["busy"]) if self.jobs else EMPTY

    def states(self) -> dict[State, IdSet]:
        """Each node is in one. The worst comes first, and empty ones are left out."""
        windows, busy = self.update.maintenance, self.busy
        drained = self.down("drained", "stopped")
        # Reboots are what a window is for, so they must not hide a fault elsewhere in a cell.
        expected = ranks_in(w for w in windows if w.begun) - self.update.up - busy
        claims = {
            OFFLINE: self.down("offline") - expected,
            TORPID: self.down("torpid") - expected,
            DRAINED: drained - busy - expected,
            DRAINING: drained - expected,
            NOT_READY: self.nodes.ranks - self.update.up - self.down("excluded") - expected,
            MAINTENANCE: expected,
            PLANNED: ranks_in(w for w in windows if not (w.begun or w.users)),
            EXCLUDED: self.down("excluded"),
            BUSY: busy,
            IDLE: self.nodes.ranks,
        }
        states, left = {}, self.nodes.ranks
        for state, claimed in claims.items():
            if ranks := claimed & left:
                states[state], left = ranks, left - ranks
        return states
