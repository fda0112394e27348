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

_MAX_KINDS = 1000  # That are remembered, for each node and as unreliable.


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
    held_for: Kind | None = None
    held_at: float = 0.0
    hold_s: float = FIRST_HOLD_S


class Suspects:
    def __init__(self, owner: int, running: Callable[[Kind], IdSet]) -> None:
        """`running` gives the ranks on which a kind of job runs now."""
        self.streaks: dict[int, Streak] = {}
        self.sick: dict[int, int] = {}  # How many jobs each has failed, until the caller takes it.
        self._owner, self._running = owner, running
        self._unreliable: dict[Kind, None] = {}  # They have failed and then succeeded on one node.

    @property
    def held(self) -> IdSet:
        return IdSet(rank for rank, streak in self.streaks.items() if streak.held_for)

    def on_failure(self, kind: Kind, rank: int, start: float, end: float) -> None:
        if end - start > AT_ONCE_S or kind in self._unreliable:
            return
        if (streak := self.streaks.get(rank)) is None or start - streak.last > FORGET_S:
            streak = self.streaks[rank] = Streak(start)
        if len(streak.kinds) < _MAX_KINDS:
            streak.kinds.add(kind)
        streak.last, streak.failures = end, streak.failures + 1
        streak.failures_in_round += 1
        is_due = streak.failures_in_round >= FAILURES_PER_ROUND and not streak.held_for
        waiting = [other for other in self.streaks.values() if other.held_for == kind]
        if not (is_due or waiting):
            return
        if not self._runs_well_somewhere(kind):
            for other in waiting:
                _release(other)
        elif is_due:
            streak.held_for, streak.held_at = kind, end

    def _runs_well_somewhere(self, kind: Kind) -> bool:
        failing = IdSet(rank for rank, streak in self.streaks.items() if kind in streak.kinds)
        return bool(self._running(kind) - failing)

    def on_success(self, kind: Kind, ranks: IdSet, start: float) -> None:
        for rank, streak in list(self.streaks.items()):
            if rank in ranks and start >= streak.began:
                del self.streaks[rank]
                if kind in streak.kinds:
                    self._distrust(kind)
        for rank, streak in list(self.streaks.items()):
            if streak.held_for == kind and start >= streak.held_at:
                streak.rounds.append(kind)
                _release(streak)
                if self._is_proof(streak.rounds):
                    self.sick[rank] = self.streaks.pop(rank).failures

    def _is_proof(self, rounds: list[Kind]) -> bool:
        """A script can fail on one node by design, so one guest's jobs alone are never enough."""
        users = {kind.userid for kind in rounds}
        return len(rounds) >= ROUNDS and (self._owner in users or len(users) > 1)

    def _distrust(self, kind: Kind) -> None:
        self._unreliable[kind] = None
        if len(self._unreliable) > _MAX_KINDS:
            del self._unreliable[next(iter(self._unreliable))]
        for streak in self.streaks.values():
            streak.rounds = [other for other in streak.rounds if other != kind]
            if streak.held_for == kind:
                _release(streak)

    def end_holds(self, now: float, is_active: Callable[[Kind], bool]) -> None:
        """Release the nodes whose time is up, or for which no job is left to give an answer."""
        for streak in self.streaks.values():
            if streak.held_for and now - streak.held_at >= streak.hold_s:
                streak.hold_s = min(2 * streak.hold_s, LAST_HOLD_S)
                _release(streak)
            elif streak.held_for and not is_active(streak.held_for):
                _release(streak)


def _release(streak: Streak) -> None:
    streak.held_for, streak.failures_in_round = None, 0
