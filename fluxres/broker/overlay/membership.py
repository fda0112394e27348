"""Which ranks are online at and below one broker. A pure state machine: the time is an input."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet

ORPHAN_GRACE_S = 30.0

_CATCH_UP_S = 5.0  # After a pause, for reading what happened to the links meanwhile.
_DETACHED = ("link closed", "restarted")  # How a child looks that gave up on its parent.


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
        self._catching_up_until = now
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
        for child, ranks in self._claims():
            if rank in ranks:
                return child
        return None

    def split(self, ranks: IdSet) -> dict[int, IdSet]:
        """Those of `ranks` that lie under each child."""
        parts = []
        for child, claimed in self._claims():
            parts.append((child, ranks & claimed))
            ranks -= claimed
        return rankmap.group(parts)

    def _claims(self) -> Iterator[tuple[int, IdSet]]:
        """A rank that two children claim has moved: to where it is lively, else to the later."""
        for rank, child in reversed(self.children.items()):
            if not child.silent:
                yield rank, child.online - child.torpid if child.torpid else child.online
        for rank, child in reversed(self.children.items()):
            yield rank, child.online

    def come_online(self, ranks: IdSet) -> None:
        self._own = ranks

    def expect(self, ranks: IdSet, now: float) -> None:
        """After a restart: these count as torpid until they attach, or their time runs out."""
        self._orphans.append((ranks, now + ORPHAN_GRACE_S))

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
        """The child is offline at once. The ranks behind it get time to attach elsewhere.

        So does the child itself, if a pause of this broker may be what drove it away.
        """
        child = self.children.get(rank)
        if child is None or child.incarnation != incarnation:
            return
        del self.children[rank]
        cut_off = child.online - self._attached()
        if not (cause in _DETACHED and (self._is_overdue(now) or now < self._catching_up_until)):
            self._left.append((cause, cut_off & IdSet([rank])))
            cut_off -= IdSet([rank])
        self._orphans.append((cut_off, now + ORPHAN_GRACE_S))

    def _is_overdue(self, now: float) -> bool:
        """Whether this broker has been silent for so long that a child may have given it up."""
        return now - self._ticked_at > self._timing.offline_s / 2

    def tick(self, now: float) -> float:
        """Judge the silent. Returns how long this broker was paused, which is not counted."""
        paused_s = max(0.0, now - self._ticked_at - self._timing.heartbeat_s)
        if self._is_overdue(now):
            self._catching_up_until = now + _CATCH_UP_S
        self._ticked_at, latest = now, now + ORPHAN_GRACE_S
        orphans = [(ids, min(until + paused_s, latest)) for ids, until in self._orphans if ids]
        self._orphans = [(ranks, until) for ranks, until in orphans if until > now]
        self._left += [("did not attach again", ranks) for ranks, until in orphans if until <= now]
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
