"""Which ranks are online at and below one broker. A pure state machine: the time is an input."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet

ORPHAN_GRACE_S = 30.0


class Timing(NamedTuple):
    heartbeat_s: float = 2.0
    torpid_s: float = 30.0  # The silence after which a peer is torpid.
    offline_s: float = 50.0  # The silence after which it is given up.


class Report(NamedTuple):
    """A subtree's state. A rank that is both in `left` and `online` left and came back."""

    online: IdSet
    torpid: IdSet
    left: Mapping[str, IdSet]  # Since the report before, by cause.


@dataclass
class Child:
    incarnation: int
    heard_at: float
    online: IdSet = EMPTY
    torpid: IdSet = EMPTY
    silent: bool = False


class Membership:
    def __init__(self, timing: Timing, now: float) -> None:
        self.children: dict[int, Child] = {}  # In the order of their joining.
        self._timing, self._ticked_at = timing, now
        self._own = EMPTY
        self._orphans: list[tuple[IdSet, float]] = []  # Ranks behind a lost router; a deadline.
        self._left: list[tuple[str, IdSet]] = []
        self.last_report = Report(EMPTY, EMPTY, {})

    @property
    def online(self) -> IdSet:
        return IdSet.union_of([self._own, self._attached(), *(ranks for ranks, _ in self._orphans)])

    @property
    def torpid(self) -> IdSet:
        lively = (c.online - c.torpid for c in self.children.values() if not c.silent)
        return self.online - IdSet.union_of([self._own, *lively])

    def _attached(self, but: int | None = None) -> IdSet:
        return IdSet.union_of(c.online for rank, c in self.children.items() if rank != but)

    def child_toward(self, rank: int) -> int | None:
        """If two children claim the rank, it has moved, and the later one is right."""
        return next((r for r, c in reversed(self.children.items()) if rank in c.online), None)

    def come_online(self, ranks: IdSet) -> None:
        self._own = ranks

    def join(self, rank: int, incarnation: int, now: float) -> bool:
        """Whether the child is admitted. It takes the place of an older incarnation."""
        if old := self.children.get(rank):
            if old.incarnation >= incarnation:
                return False
            self.lose(rank, old.incarnation, "restarted", now)
        self.children[rank] = Child(incarnation, now)
        return True

    def hear(self, rank: int, incarnation: int, now: float) -> bool:
        """Whether a message is from the present incarnation. If not, it must be ignored."""
        child = self.children.get(rank)
        if child is None or child.incarnation != incarnation:
            return False
        child.heard_at, child.silent = now, False
        return True

    def update(self, rank: int, report: Report) -> None:
        child, elsewhere = self.children[rank], self._attached(but=rank)
        child.online, child.torpid = report.online, report.torpid
        self._left += [(cause, ranks - elsewhere) for cause, ranks in report.left.items()]
        self._orphans = [(ids - report.online, until) for ids, until in self._orphans]

    def lose(self, rank: int, incarnation: int, cause: str, now: float) -> None:
        """The child is offline at once. The ranks behind it get time to attach elsewhere."""
        child = self.children.get(rank)
        if child is None or child.incarnation != incarnation:
            return
        del self.children[rank]
        self._left.append((cause, IdSet([rank]) - self._attached()))
        behind = child.online - IdSet([rank]) - self._attached()
        self._orphans.append((behind, now + ORPHAN_GRACE_S))

    def tick(self, now: float) -> float:
        """Judge the silent. Returns how long this broker was paused, which is not counted."""
        paused_s = max(0.0, now - self._ticked_at - self._timing.heartbeat_s)
        self._ticked_at = now
        orphans = [(ranks, until + paused_s) for ranks, until in self._orphans if ranks]
        self._orphans = [(ranks, until) for ranks, until in orphans if until > now]
        self._left += [("router lost", ranks) for ranks, until in orphans if until <= now]
        for rank, child in list(self.children.items()):
            child.heard_at = min(now, child.heard_at + paused_s)
            child.silent = now - child.heard_at > self._timing.torpid_s
            if now - child.heard_at > self._timing.offline_s:
                self.lose(rank, child.incarnation, "silent", now)
        return paused_s

    def take_report(self) -> Report | None:
        """The state now, if it has changed since the last report."""
        before = self.last_report
        left = rankmap.group((cause, ranks & before.online) for cause, ranks in self._left)
        self._left, self.last_report = [], Report(self.online, self.torpid, left)
        return self.last_report if left or self.last_report[:2] != before[:2] else None
