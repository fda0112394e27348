"""Finds the nodes on which jobs fail at once while the same jobs succeed elsewhere. No I/O.

Failures alone prove nothing: a job that fails at once frees its node for the next, so a run of
bad inputs lands on one node too. So a suspect is put to a test. It gets no job until the same job,
started later, has succeeded on another node. Then it gets jobs again. It is sick once this has
happened `ROUNDS` times with no job succeeding there in between.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from fluxres.model.idset import IdSet

AT_ONCE_S = 10.0
FAILURES_PER_ROUND, ROUNDS = 3, 3
FIRST_HOLD_S, LAST_HOLD_S = 60.0, 3600.0  # A hold that ends with no answer doubles the next one.
FORGET_S = 86400.0

_MAX_KINDS = 1000  # That are remembered, for each node and in all.
# A kind of job is broken if it fails on more nodes than this, or if it is so often found to run
# well nowhere. Its later failures then cost nothing.
_MAX_FAILING_NODES, _MAX_DOUBTS = 64, 20


class Kind(NamedTuple):
    """Jobs of one kind are the same job, though the members of a sweep may have other inputs."""

    userid: int
    what: Hashable


@dataclass
class Streak:
    """One node's failures, since the last job that succeeded there."""

    began: float
    last: float = 0.0
    kinds: set[Kind] = field(default_factory=set)
    failures: int = 0
    failures_in_round: int = 0
    rounds: list[Kind] = field(default_factory=list)  # Each with the kind that succeeded elsewhere.
    held_for: Kind | None = None  # This and the next are about its latest hold.
    held_at: float = 0.0
    hold_s: float = FIRST_HOLD_S


class Suspects:
    def __init__(self, owner: int, running: Callable[[Kind], IdSet]) -> None:
        """`running` gives the ranks on which a kind of job runs now."""
        self.streaks: dict[int, Streak] = {}
        self.sick: dict[int, int] = {}  # How many jobs each has failed, until the caller takes it.
        self._owner, self._running = owner, running
        self._held: dict[int, Streak] = {}
        self._doubts: dict[Kind, int] = {}  # A kind that has reached the limit proves nothing.

    @property
    def held(self) -> IdSet:
        return IdSet(self._held)

    def on_failure(self, kind: Kind, rank: int, start: float, end: float) -> None:
        if end - start > AT_ONCE_S or self._doubts.get(kind, 0) >= _MAX_DOUBTS:
            return
        if (streak := self.streaks.get(rank)) is None or start - streak.last > FORGET_S:
            streak = self.streaks[rank] = Streak(start)
            self._held.pop(rank, None)
        if len(streak.kinds) < _MAX_KINDS:
            streak.kinds.add(kind)
        streak.last, streak.failures = end, streak.failures + 1
        streak.failures_in_round += 1
        is_due = streak.failures_in_round >= FAILURES_PER_ROUND and rank not in self._held
        if not (is_due or self._held_for(kind)):
            return
        failing = IdSet(rank for rank, other in self.streaks.items() if kind in other.kinds)
        if len(failing) > _MAX_FAILING_NODES:
            self._doubt(kind, _MAX_DOUBTS)
        elif not self._running(kind) - failing:
            self._doubt(kind, 1)
            streak.failures_in_round = 0
        elif is_due:
            streak.held_for, streak.held_at, self._held[rank] = kind, end, streak

    def on_success(self, kind: Kind, ranks: IdSet, start: float) -> None:
        for rank in ranks:
            if (streak := self.streaks.get(rank)) and start >= streak.began:
                del self.streaks[rank]
                self._held.pop(rank, None)
                if kind in streak.kinds:  # It has both failed and succeeded on this node.
                    self._doubt(kind, _MAX_DOUBTS)
        for rank in self._held_for(kind):
            if start >= (streak := self._held[rank]).held_at:
                streak.rounds.append(kind)
                self._release(rank)
                if self._is_proof(streak.rounds):
                    self.sick[rank] = self.streaks.pop(rank).failures

    def _is_proof(self, rounds: list[Kind]) -> bool:
        """A script can fail on one node by design, so one guest's jobs alone are never enough."""
        rounds = [kind for kind in rounds if self._doubts.get(kind, 0) < _MAX_DOUBTS]
        users = {kind.userid for kind in rounds}
        return len(rounds) >= ROUNDS and (self._owner in users or len(users) > 1)

    def end_holds(self, now: float, is_active: Callable[[Kind], bool]) -> None:
        """Release the nodes whose time is up, or for which no job is left to give an answer."""
        for rank, streak in list(self._held.items()):
            if now - streak.held_at >= streak.hold_s:
                streak.hold_s = min(2 * streak.hold_s, LAST_HOLD_S)
                self._release(rank)
            elif streak.held_for and not is_active(streak.held_for):
                self._release(rank)

    def _doubt(self, kind: Kind, weight: int) -> None:
        self._doubts[kind] = self._doubts.get(kind, 0) + weight
        if len(self._doubts) > _MAX_KINDS:
            del self._doubts[next(iter(self._doubts))]
        for rank in self._held_for(kind):
            self._release(rank)

    def _held_for(self, kind: Kind) -> list[int]:
        return [rank for rank, streak in self._held.items() if streak.held_for == kind]

    def _release(self, rank: int) -> None:
        self._held.pop(rank).failures_in_round = 0
