"""Reads of the index: some nodes' events, the status at a time, and where retention may cut."""

import functools
import heapq
import json
import math
from collections.abc import Callable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from fluxres.model.errors import InputError
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.model.setops import mover
from fluxres.model.timestamp import format_time
from fluxres.modules.resource import checkpoint, events, old_formats
from fluxres.modules.resource.eventlog import entry_of
from fluxres.modules.resource.history.index import Index, ids_of, masks
from fluxres.modules.resource.history.replay import Replay, steps
from fluxres.modules.resource.state import resolve
from fluxres.modules.resource.state.inventory import undescribed
from fluxres.modules.resource.views.status import status
from fluxres.store.events import Record
from fluxres.wire import typed

Json = dict[str, Any]

_MAX_CUTS, _MAX_CUT_BYTES = 16, 2**20  # In one answer, which the broker must decode.
_MENTIONS = """
    SELECT time, seq, bucket, mask & :mask FROM mentions
    WHERE bucket = :bucket AND time BETWEEN :since AND :until AND mask & :mask AND seq > :dropped
    ORDER BY time DESC, seq DESC
"""


def history(index: Index, targets: str, since: float, until: float, limit: int) -> Json:
    ids, known, first = ids_of_targets(index, targets), index.accounts.known, index.first
    dropped = first.seq if first.name == "truncate" else 0
    window = {"since": since, "until": until, "dropped": dropped}
    buckets = [
        index.db.execute(_MENTIONS, window | {"bucket": bucket, "mask": mask})
        for bucket, mask in masks(ids).items()
    ]
    latest = groupby(heapq.merge(*buckets, reverse=True), key=itemgetter(1))
    found = [(seq, dict(row[2:] for row in rows)) for seq, rows in islice(latest, limit + 1)]
    events = [
        _entry(record, ids_of(by_bucket), known)
        for seq, by_bucket in reversed(found[:limit])
        if (record := index.record(seq))
    ]
    if dropped and len(found) <= limit and since <= first.timestamp:
        events[:0] = _dropped(index, ids)
    return {"events": events, "more": len(found) > limit}


def ids_of_targets(index: Index, targets: str) -> IdSet:
    """Ranks mean today's hosts. A name may be of a host that has left."""
    accounts = index.accounts
    try:
        IdSet.parse(targets, strict=False)
    except InputError:
        return resolve(accounts.known, targets)
    return accounts.ids(resolve(accounts.replay.state.nodes, targets))


def _entry(record: Record, ids: IdSet, known: Nodes) -> Json:
    """The event, and which of the hosts that were asked for it is about."""
    entry: Json = entry_of(record) | {"nodelist": str(known.hosts_of(ids))}
    if record.name == "restart":  # Only these hosts' part of it: the whole may be huge.
        context = entry["context"]
        nodes, to_ranks = _layout(known, context["ranks"], context["nodelist"])
        ranks = to_ranks(ids)
        part = {"ranks": str(ranks), "nodelist": str(nodes.hosts_of(ranks))}
        if "exclude" in context:
            part["exclude"] = str(IdSet.parse(context["exclude"]) & ranks)
        entry["context"] = context | part
    return entry


@functools.lru_cache(maxsize=4)
def _layout(known: Nodes, ranks: str, nodelist: str) -> tuple[Nodes, Callable[[IdSet], IdSet]]:
    """Most runs have the hosts of the one before, and a list of irregular names is slow to read."""
    nodes = Nodes(IdSet.parse(ranks), Hostlist.parse(nodelist))
    return nodes, mover(known, nodes)


def _dropped(index: Index, ids: IdSet) -> Iterator[Json]:
    """The `truncate` event, once for each drain that it kept of these nodes."""
    replay, first, known = Replay(), index.first, index.accounts.known
    replay.apply(first)
    to_ids, context = mover(replay.state.nodes, known), {"seq": first.seq}
    entry = entry_of(first) | {"context": context}
    drains = replay.shown_drains(mover(known, replay.state.nodes)(ids))
    if rest := ids - to_ids(IdSet.union_of(drains.values())):
        yield entry | {"nodelist": str(known.hosts_of(rest))}
    for drain, ranks in drains.items():
        nodelist = str(replay.state.nodes.hosts_of(ranks))
        yield entry | {"context": context | {"drain": drain.to_json()}, "nodelist": nodelist}


def status_at(index: Index, time: float) -> Json:
    """As `resource.status`, but for the allocations, which the eventlog does not have."""
    if is_imported := time < index.first.timestamp:
        state, alive_until = _imported_at(index, time).state, math.inf
    else:
        replay, _, alive_until = _replay(index, time)
        state = replay.state
    every = undescribed(state.nodes)
    if r := _r_of(index, state.defined_at):
        every = every.updated(decode_r(r))
    unknown = IdSet.union_of(state.failures.values()) - state.defined
    state = replace(state, resources=every.select(state.ranks - unknown))
    if not (is_running := state.is_running and time <= alive_until):
        state = replace(state, online=EMPTY, torpid=EMPTY, pending=EMPTY)
    reply = replace(status(state, ResourceSet()), running=is_running, imported=is_imported)
    return dict(typed.to_json(reply))


def _imported_at(index: Index, time: float) -> Replay:
    replay, past, first = Replay(), index.prehistory(), index.first
    if time < (began := past[0].timestamp if past else first.timestamp):
        why = ", since resource.history has dropped the rest" if first.name == "truncate" else ""
        raise InputError(
            f"there is no history of {format_time(time)}: it begins at "
            f"{format_time(began + 1)}{why}. Name a later time"
        )
    for step in past:
        for record in step.records if step.timestamp <= time else ():
            replay.apply(record)
    return replay


def _replay(index: Index, time: float) -> tuple[Replay, int, float]:
    """The replay up to `time`, its last event's number, and the time of a crash that is next."""
    replay = Replay()
    query = "SELECT seq, replay FROM snapshots WHERE clock <= ? ORDER BY clock DESC, seq DESC"
    seq, packed = index.db.execute(query, [time]).fetchone() or (0, "")
    if seq > index.first.seq:
        replay.load(json.loads(packed))
    else:
        seq = 0
    for step in steps(index.records(seq)):
        if step.timestamp > time or step.records[-1].seq > index.seq:
            return (
                replay,
                seq,
                max(replay.clock, step.last_alive) if step.restarts else math.inf,
            )
        replay.clock, seq = max(replay.clock, step.timestamp), step.records[-1].seq
        for record in step.records:
            replay.apply(record)
    return replay, seq, math.inf


def _r_of(index: Index, seq: int) -> Json | None:
    """Once retention has dropped that event, the `truncate` event has its R."""
    return old_formats.attached_r(index.record(seq) or index.first) if seq else None


def cuts(index: Index, horizon: float) -> Json:
    """The rows of the next `truncate` events towards `horizon`. Each is a small, quick step."""
    rows, size, first = [], 0, index.first
    query = "SELECT clock FROM snapshots WHERE seq > ? AND clock <= ? ORDER BY seq LIMIT ?"
    clocks = [row[0] for row in index.db.execute(query, [first.seq, horizon, _MAX_CUTS])]
    for time in clocks or [horizon]:
        replay, seq, _ = _replay(index, time)
        if seq <= first.seq or size > _MAX_CUT_BYTES:
            break
        state = replay.state
        event = events.Truncate(state.nodes.ranks, str(state.nodes.hosts))
        kept = {"state": checkpoint.pack(state), "R": _r_of(index, state.defined_at)}
        rows.append(row := Record.of(seq, replay.clock, event, None, kept).row)
        size += len(row[4] or "")
    return {"cuts": rows}
