"""Reads Flux's resource eventlog, in its old forms too, as the history of an instance's ranks."""

import functools
import json
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from fluxres.messages.resource import LATEST_IMPORTED, Import, PastEvent, check_reason
from fluxres.model import rankmap
from fluxres.model.document import Field
from fluxres.model.errors import InputError
from fluxres.model.eventlog import Event
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.modules.resource.state import imported
from fluxres.modules.resource.state.drains import Drains


class Targets(Struct, frozen=True, eq=False):
    """The ranks that an event names, as they were numbered then. Hashed by identity, for speed."""

    ranks: IdSet = EMPTY
    hosts: Hostlist | None = None


class Entry(Struct, frozen=True):
    """A drain, an undrain, or with `snapshot`, all that was drained at that time."""

    timestamp: float
    name: str
    targets: Targets = Targets()
    reason: str = ""
    overwrite: int = 1  # What Flux takes an event without the key for.
    snapshot: "tuple[Entry, ...] | None" = None


class _DrainContext(Struct, forbid_unknown_fields=True):
    idset: str
    nodelist: str | None = None
    reason: str = ""
    overwrite: Annotated[int, Meta(ge=0, le=2)] = 1


class _DrainEvent(Struct, forbid_unknown_fields=True):
    """A drain or undrain just as Flux writes it. Nearly every line of a long log is one."""

    timestamp: Annotated[float, Meta(gt=0, lt=LATEST_IMPORTED)]
    name: Literal["drain", "undrain"]
    context: _DrainContext


_DRAIN_EVENT = msgspec.json.Decoder(_DrainEvent)


def decode_line(line: str) -> Entry:
    """An event, or the checkpoint that newer versions of Flux keep beside their eventlog."""
    try:
        event = _DRAIN_EVENT.decode(line)
        context = event.context
        targets = _parse_targets(context.idset, context.nodelist)
        check_reason(context.reason)
    except ValueError:
        return _decode_any_line(line)
    return Entry(event.timestamp, event.name, targets, context.reason, context.overwrite)


def _decode_any_line(line: str) -> Entry:
    """This is several times slower, but it knows every form and says where a fault is."""
    if line.lstrip().startswith("{") and '"drain_state"' in line:
        try:
            root = Field(json.loads(line))
        except (ValueError, RecursionError) as error:
            raise InputError(f"it must be one line of JSON: {error}") from None
        if "name" not in root.expect(dict):
            return _snapshot(root.get("timestamp").number(), "checkpoint", root.get("drain_state"))
    event = Event.decode(line)
    context = Field(event.context, "context")
    if event.name == "resource-init":
        return _snapshot(event.timestamp, event.name, context.get("drain", {}))
    if event.name in ("drain", "undrain"):
        return _entry(event.timestamp, event.name, context.get("idset"), context)
    if event.name == "restart":
        return _entry(event.timestamp, event.name, context.get("ranks"), context)
    return Entry(event.timestamp, event.name)


def check_whole(entries: list[Entry]) -> None:
    """Refuse a log that has lost older drains.

    Flux's journal is in memory, and a `truncate` event stands for what it has dropped. Only a
    snapshot from that time or later still has the drains that were set before it.
    """
    cut = max((entry.timestamp for entry in entries if entry.name == "truncate"), default=None)
    if cut is not None and not any(e.snapshot is not None and e.timestamp >= cut for e in entries):
        raise InputError(
            "it starts with a 'truncate' event, so older drains are missing, and nothing was "
            "imported. Under Flux, save the whole log with '(flux kvs get --raw resource.eventlog; "
            "flux kvs get checkpoint.resource) > flux.log'"
        )


def _snapshot(timestamp: float, name: str, table: Field) -> Entry:
    drains = tuple(
        _entry(one.get("timestamp").number() or timestamp, "drain", Field(ids, table.path), one)
        for ids, one in table.members()
    )
    return Entry(_plausible(timestamp), name, snapshot=drains)


def _entry(timestamp: float, name: str, idset: Field, context: Field) -> Entry:
    nodelist = context.get("nodelist", None)
    text = idset.text()
    try:
        targets = _parse_targets(text, None)
    except InputError as error:
        idset.fail(error)
    if nodelist.value is not None:
        targets = _parse_targets(text, nodelist.text())
    reason, overwrite = context.get("reason", "").text(), context.get("overwrite", 1)
    check_reason(reason)
    level = int(overwrite.value) if isinstance(overwrite.value, bool) else overwrite.count()
    if level > 2:
        overwrite.fail("it must be 0, 1 or 2")
    return Entry(_plausible(timestamp), name, targets, reason, level)


# A log names the same nodes again and again.
@functools.lru_cache(2**16)
def _parse_targets(idset: str, nodelist: str | None) -> Targets:
    ranks = IdSet.parse(idset, strict=False)
    hosts = None if nodelist is None else Nodes(ranks, Hostlist.parse(nodelist)).hosts
    return Targets(ranks, hosts)


def _plausible(timestamp: float) -> float:
    if timestamp >= LATEST_IMPORTED:
        raise InputError(f"the timestamp {timestamp:g} is centuries ahead: it must be in seconds")
    return timestamp


class Translator:
    """Hosts that the instance lacks get ranks past its own, for as long as the log is replayed."""

    def __init__(self, nodes: Nodes) -> None:
        self.nameless = EMPTY  # Ranks of old events that no host can be found for.
        self._nodes, self._then = nodes, nodes
        self._strangers: dict[str, int] = {}
        self._drains, self._unreplayed = Drains(), list[PastEvent]()
        self._known: dict[Targets, IdSet] = {}  # Results of `_ranks_of`.

    def translate(self, entries: list[Entry]) -> Import:
        ours, has_snapshot = [], any(entry.snapshot is not None for entry in entries)
        for entry in _with_checkpoints_in_place(entries):
            for past in self._events_of(entry):
                is_ours = past.ranks <= self._nodes.ranks
                if has_snapshot or not is_ours:  # Else nobody needs its effect.
                    self._unreplayed.append(past)
                if is_ours:
                    ours.append(past)
                elif ranks := past.ranks & self._nodes.ranks:
                    ours.append(replace(past, ranks=ranks))
        held = rankmap.by_rank(
            rankmap.restrict(self._replay().groups, IdSet(self._strangers.values()))
        )
        absent = [
            (host, drain.timestamp, drain.reason)
            for host, rank in self._strangers.items()
            if (drain := held.get(rank))
        ]
        return Import(str(self._nodes.hosts), ours, absent)

    def _replay(self) -> Drains:
        """What the events so far have left drained."""
        past = [(one.timestamp, imported.event_of(one, "", 0)) for one in self._unreplayed]
        self._drains, self._unreplayed = imported.after(self._drains, past), []
        return self._drains

    def _events_of(self, entry: Entry) -> Iterator[PastEvent]:
        if entry.snapshot is not None:
            yield from self._catch_up(entry.timestamp, entry.snapshot)
        elif entry.name == "restart" and entry.targets.hosts is not None:
            self._then, self._known = Nodes(entry.targets.ranks, entry.targets.hosts), {}
        elif entry.name in ("drain", "undrain") and (ranks := self._ranks_of(entry.targets)):
            yield PastEvent(
                entry.timestamp,
                "drain" if entry.name == "drain" else "undrain",
                ranks,
                entry.reason,
                entry.overwrite,
            )

    def _catch_up(self, timestamp: float, snapshot: Iterable[Entry]) -> Iterator[PastEvent]:
        """The events that make the state a snapshot's, where the log before it did not."""
        pairs = [(drain, self._ranks_of(drain.targets)) for drain in snapshot]
        drains = self._replay()
        by_reason = rankmap.group((d.reason, ranks) for d, ranks in drains.groups.items())
        if lifted := drains.ranks - IdSet.union_of(ranks for _, ranks in pairs):
            yield PastEvent(timestamp, "undrain", lifted, "", 0)
        for drain, ranks in pairs:
            if news := ranks - by_reason.get(drain.reason, EMPTY):
                yield PastEvent(drain.timestamp, "drain", news, drain.reason, 2)

    def _ranks_of(self, targets: Targets) -> IdSet:
        if (ranks := self._known.get(targets)) is None:
            ranks = self._known[targets] = self._find_ranks(targets.ranks, targets.hosts)
        return ranks

    def _find_ranks(self, ranks: IdSet, hosts: Hostlist | None) -> IdSet:
        """Without a nodelist, the ranks are those of the last restart, else this instance's."""
        if not hosts:
            self.nameless |= ranks - self._then.ranks
        old = Nodes(ranks, hosts) if hosts else self._then.select(ranks)
        if old.ranks <= self._nodes.ranks and self._nodes.hosts_of(old.ranks) == old.hosts:
            return old.ranks
        return IdSet(self._rank_of(*pair) for pair in zip(old.ranks, old.hosts, strict=True))

    def _rank_of(self, rank: int, host: str) -> int:
        if ranks := self._nodes.ranks_named(host):
            return rank if rank in ranks else ranks.first
        return self._strangers.setdefault(host, len(self._nodes.ranks) + len(self._strangers))


def _with_checkpoints_in_place(entries: list[Entry]) -> Iterator[Entry]:
    """A checkpoint may stand anywhere in the file. It belongs before the events that follow it."""
    due = sorted((e for e in entries if e.name == "checkpoint"), key=lambda e: -e.timestamp)
    for entry in entries:
        if entry.name != "checkpoint":
            while due and due[-1].timestamp <= entry.timestamp:
                yield due.pop()
            yield entry
    yield from reversed(due)
