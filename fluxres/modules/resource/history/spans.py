"""Cuts each node's time into spans that have one cause each. No I/O.

Ranks move between runs, so nodes go by ids here: a node's place among all that there have been.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from fluxres.model import rankmap
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.setops import mover
from fluxres.modules.resource.history.replay import (
    CRASHED,
    EXCLUDED,
    NOT_JOINED,
    PENDING,
    RECENT_SETS,
    REMOVED,
    STOPPED,
    TORPID,
    UNCOUNTED,
    Blame,
    Replay,
    Step,
)
from fluxres.store.events import Record

GRACE_S = 60.0  # So long may a node take to come up with the instance, or go down before it.

_STARTING, _STOPPING = (NOT_JOINED, TORPID, PENDING), Blame("offline", "stopped")


class Stint(NamedTuple):
    """A span that has not ended yet."""

    blame: Blame
    start: float
    outage_s: float | None  # What its outage had cost before it. None if there was no outage.
    # If these nodes have only been coming up since they or the run began: whose time that is.
    excuse: Blame | None


class Span(NamedTuple):
    start: float
    end: float
    low: int  # The ids from `low` to `high`.
    high: int
    cause: str
    reason: str
    source: str
    in_outage: bool
    ends_outage: bool = False
    repair_s: float | None = None  # The whole outage's cost, if the nodes came up after this.


class Period(NamedTuple):
    start: float
    end: float
    ids: str  # Of the nodes that the instance had.
    stoppage: str  # Why the instance was not running. Empty if it was.


class Accounts:
    def __init__(self) -> None:
        self.replay, self.known = Replay(), Nodes()
        self.spans: list[Span] = []  # Those that have ended, until the caller takes them.
        self.periods: list[Period] = []
        self._stints: dict[Stint, IdSet] = {}
        self._period = Period(0.0, math.inf, "", STOPPED.reason)
        self._next_seq = 0  # The number of a restart that follows with no sign of a crash.
        self._inventory, self._present = self.replay.state.inventory, ""
        self._layout, self._to_ids = self.known, mover(self.known, self.known)

    def ids(self, ranks: IdSet) -> IdSet:
        if (nodes := self.replay.state.nodes) is not self._layout:
            hosts = self.known.hosts
            self.known = Nodes.numbered(Hostlist.join([hosts, nodes.hosts.minus(hosts)]))
            self._to_ids = functools.lru_cache(RECENT_SETS)(mover(nodes, self.known))
            self._layout = nodes
        return self._to_ids(ranks)

    def take(self, step: Step) -> list[tuple[Record, IdSet]]:
        """Returns each event with the ids that it is about."""
        replay, before = self.replay, EMPTY
        if step.restarts:
            before = self.ids(replay.state.nodes.ranks - replay.state.removed)
            if replay.state.is_running:  # The last run logged no `stop`.
                # A crash skips numbers. Otherwise the log is of format 1, which has no `stop`.
                crashed = step.last_alive or step.records[0].seq != self._next_seq
                replay.state = replace(replay.state, is_running=False)
                replay.ending = CRASHED if crashed else UNCOUNTED
                replay.clock = max(replay.clock, step.last_alive)
                self._settle(replay.state.nodes.ranks, EMPTY, backdated=False)
        replay.clock = max(replay.clock, step.timestamp)
        last = step.records[-1]
        self._next_seq = 0 if last.name == "alive" else last.seq + 1
        told, changed = [], EMPTY
        for record in step.records:
            ranks = replay.apply(record)
            told.append((record, self.ids(ranks)))
            changed |= ranks
        if before:  # A restart is about the hosts that have left, too.
            told[0] = told[0][0], told[0][1] | before
        backdated = any(record.name in ("import", "truncate") for record in step.records)
        self._settle(changed & replay.state.nodes.ranks, before, backdated=backdated)
        return told

    def _settle(self, ranks: IdSet, earlier: IdSet, *, backdated: bool) -> None:
        """`earlier` are the ids of the last run. Drains are `backdated` if no event began them."""
        replay, ids = self.replay, self.ids(ranks)
        blames = {blame: self.ids(held) for blame, held in replay.blames(ranks).items()}
        if earlier:
            blames[REMOVED] = blames.get(REMOVED, EMPTY) | (earlier - ids)
        stints = dict(rankmap.restrict(self._stints, ids | earlier))
        parts: Iterable[tuple[Stint | None, Blame | None, IdSet]]
        if stints and blames:
            parts = rankmap.cross(stints, blames)
        else:  # The same, and quicker.
            parts = [(s, None, part) for s, part in stints.items()] or [
                (None, b, part) for b, part in blames.items()
            ]
        for stint, blame, part in parts:
            if stint is None or stint.blame != blame:
                self._change(stint, blame, part)
        if backdated:
            self._backdate(ranks)
        stoppage = "" if replay.state.is_running else replay.ending.reason
        if (state := replay.state).inventory is not self._inventory:
            self._inventory, self._present = state.inventory, str(self.ids(state.ranks))
        census = self._present, stoppage
        if census != self._period[2:]:
            if self._period.ids:
                self.periods.append(self.open_period(replay.clock))
            self._period = Period(replay.clock, math.inf, *census)

    def _change(self, stint: Stint | None, blame: Blame | None, ids: IdSet) -> None:
        now, outage_s = self.replay.clock, None
        excuse = UNCOUNTED if blame == NOT_JOINED else None
        goes_on = blame not in (None, REMOVED, EXCLUDED)
        if stint:
            self._drop(stint, ids)
            spent, outage_s = stint.blame, stint.outage_s
            is_brief = now - stint.start < GRACE_S
            if is_brief and stint.excuse and not _is_stoppage(blame):
                spent = stint.excuse
            elif is_brief and blame and spent == _STOPPING and _is_stoppage(blame):
                spent = blame
            if _is_stoppage(spent) and blame in _STARTING:
                excuse = spent
            if _is_outage(spent, outage_s) and spent != UNCOUNTED:
                outage_s = (outage_s or 0.0) + now - stint.start
            in_outage = outage_s is not None
            ending = in_outage and not goes_on, outage_s if blame is None else None
            self.spans += [
                Span(stint.start, now, low, high, *spent, in_outage, *ending)
                for low, high in ids.ranges()
            ]
        if blame and blame != REMOVED:
            self._add(Stint(blame, now, outage_s if goes_on else None, excuse), ids)

    def _backdate(self, ranks: IdSet) -> None:
        """An outage that is older than its record began, at the latest, with its drain."""
        drains = {d: self.ids(held) for d, held in self.replay.shown_drains(ranks).items()}
        for stint, drain, ids in list(rankmap.cross(self._stints, drains)):
            if stint and drain and stint.blame != EXCLUDED and stint.outage_s is None:
                self._drop(stint, ids)
                self._add(stint._replace(outage_s=max(0.0, stint.start - drain.timestamp)), ids)

    def _add(self, stint: Stint, ids: IdSet) -> None:
        self._stints[stint] = self._stints.get(stint, EMPTY) | ids

    def _drop(self, stint: Stint, ids: IdSet) -> None:
        if rest := self._stints[stint] - ids:
            self._stints[stint] = rest
        else:
            del self._stints[stint]

    def open_spans(self, end: float = math.inf) -> Iterator[Span]:
        for (blame, start, outage_s, _), ids in self._stints.items():
            for low, high in ids.ranges():
                yield Span(start, end, low, high, *blame, _is_outage(blame, outage_s))

    def open_period(self, end: float = math.inf) -> Period:
        return self._period._replace(end=end)

    def pack(self) -> dict[str, Any]:
        return {
            "replay": self.replay.pack(),
            "known": str(self.known.hosts),
            "stints": [[*stint, str(ids)] for stint, ids in self._stints.items()],
            "period": self._period,
            "next_seq": self._next_seq,
        }

    def load(self, packed: dict[str, Any]) -> None:
        self.replay.load(packed["replay"])
        self.known = Nodes.numbered(Hostlist.parse(packed["known"]))
        self._period, self._next_seq = Period(*packed["period"]), packed["next_seq"]
        self._stints = {
            Stint(Blame(*blame), start, outage_s, excuse and Blame(*excuse)): IdSet.parse(ids)
            for blame, start, outage_s, excuse, ids in packed["stints"]
        }


def _is_outage(blame: Blame, outage_s: float | None) -> bool:
    """A check that a node passes costs time, but is no outage unless it follows one."""
    return outage_s is not None or blame not in (UNCOUNTED, EXCLUDED, PENDING)


def _is_stoppage(blame: Blame | None) -> bool:
    """Whether the instance is not running."""
    return blame in (STOPPED, CRASHED, UNCOUNTED)
