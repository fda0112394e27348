"""Reads of the index: some nodes' events, the status at a time, and where retention may cut."""

import functools
import heapq
import json
import math
from collections.abc import Callable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from fluxres.model.errors import InputError
from fluxres.model.eventlog import Event
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.setops import mover
from fluxres.model.timestamp import format_time
from fluxres.modules.resource.history.index import Index, ids_of, masks
from fluxres.modules.resource.history.standing import Standing, steps
from fluxres.store.database import Record

Json = dict[str, Any]

_MAX_CUTS, _MAX_CUT_BYTES = 16, 2**20  # In one answer, which the broker must decode.
_MENTIONS = """
    SELECT time, seq, bucket, mask & :mask FROM mentions
    WHERE bucket = :bucket AND time BETWEEN :since AND :until AND mask & :mask AND seq > :dropped
    ORDER BY time DESC, seq DESC
"""


def history(index: Index, targets: str, since: float, until: float, limit: int) -> Json:
    ids, known, first = _ids(index, targets), index.ledger.known, index.first
    dropped = first.seq if first.event.name == "truncate" else 0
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
    if dropped and len(found) <= limit and since <= first.event.timestamp:
        events[:0] = _dropped(index, ids)
    return {"events": events, "more": len(found) > limit}


def _ids(index: Index, targets: str) -> IdSet:
    """Ranks mean today's hosts. A name may be of a host that has left."""
    ledger = index.ledger
    try:
        IdSet.parse(targets, strict=False)
    except InputError:
        ids = ledger.known.resolve(targets)
    else:
        ids = ledger.ids(ledger.standing.nodes.resolve(targets))
    if not ids:
        raise InputError("no targets: name ranks, such as 0-3, or hosts, such as n[0-3]")
    return ids


def _entry(record: Record, ids: IdSet, known: Nodes) -> Json:
    """The event, and which of the hosts that were asked for it is about."""
    entry = record.event.to_json() | {"nodelist": str(known.hosts_of(ids))}
    name, context = record.event[1:]
    if name == "restart":  # Only these hosts' part of it: the whole may be huge.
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
    standing, first, known = Standing(), index.first, index.ledger.known
    standing.apply(first)
    to_ids, context = mover(standing.nodes, known), {"seq": first.seq}
    entry = first.event._replace(context=context).to_json()
    drains = standing.shown_drains(mover(known, standing.nodes)(ids))
    if rest := ids - to_ids(IdSet.union_of(drains.values())):
        yield entry | {"nodelist": str(known.hosts_of(rest))}
    for drain, ranks in drains.items():
        nodelist = str(standing.nodes.hosts_of(ranks))
        yield entry | {"context": context | {"drain": drain.to_json()}, "nodelist": nodelist}


def status_at(index: Index, time: float) -> Json:
    """As `resource.status`, but for the allocations, which the eventlog does not have."""
    # The other questions must not wait for these imports.
    from fluxres.model.resources import ResourceSet
    from fluxres.model.rformat import decode_r
    from fluxres.model.shape import Shape
    from fluxres.modules.resource.values.roster import Roster
    from fluxres.modules.resource.values.state import State
    from fluxres.modules.resource.views.status import status

    if is_imported := time < index.first.event.timestamp:
        standing = _imported_at(index, time)
    else:
        standing, _, alive_until = _replay(index, time)
        standing.running &= time <= alive_until
    nodes = standing.nodes
    every = ResourceSet(nodes, {Shape(): nodes.ranks})
    if r := _r_of(index, standing):
        every = every.updated(decode_r(r))
    online = nodes.ranks - standing.ranks_with("offline") if standing.running else EMPTY
    state = State(
        0,
        Roster(every, every, removed=standing.removed),
        standing.drains,
        standing.excluded,
        every.select(nodes.ranks - standing.removed - standing.ranks_with("unknown")),
        online=online,
        torpid=standing.ranks_with("torpid") & online,
        pending=standing.ranks_with("pending") & online,
    )
    reply: Json = json.loads(status(state, ResourceSet(), "").encode().rstrip(b"\0"))
    del reply["seq"], reply["epoch"]
    return reply | {"running": standing.running, "imported": is_imported}


def _imported_at(index: Index, time: float) -> Standing:
    standing, past, first = Standing(), index.prehistory(), index.first.event
    if time < (began := past[0].timestamp if past else first.timestamp):
        why = ", since resource.history has dropped the rest" if first.name == "truncate" else ""
        raise InputError(
            f"there is no history of {format_time(time)}: it begins at "
            f"{format_time(began + 1)}{why}. Name a later time"
        )
    for step in past:
        for record in step.records if step.timestamp <= time else ():
            standing.apply(record)
    return standing


def _replay(index: Index, time: float) -> tuple[Standing, int, float]:
    """The standing at `time`, its last event's number, and when the run crashed if that is next."""
    standing = Standing()
    query = "SELECT seq, standing FROM snapshots WHERE clock <= ? ORDER BY clock DESC, seq DESC"
    seq, packed = index.db.execute(query, [time]).fetchone() or (0, "")
    if seq > index.first.seq:
        standing.load(json.loads(packed))
    else:
        seq = 0
    for step in steps(index.records(seq)):
        if step.timestamp > time or step.records[-1].seq > index.seq:
            return (
                standing,
                seq,
                max(standing.clock, step.last_alive) if step.restarts else math.inf,
            )
        standing.clock, seq = max(standing.clock, step.timestamp), step.records[-1].seq
        for record in step.records:
            standing.apply(record)
    return standing, seq, math.inf


def _r_of(index: Index, standing: Standing) -> Json | None:
    if not standing.defined_at:
        return None
    _, event, attachment = index.record(standing.defined_at) or index.first
    return attachment.get("R") if attachment and event.name == "truncate" else attachment


def cuts(index: Index, horizon: float) -> Json:
    """The next `truncate` records that lead up to `horizon`: small steps, so that none is slow."""
    records, size, first = list[Record](), 0, index.first
    query = "SELECT clock FROM snapshots WHERE seq > ? AND clock <= ? ORDER BY seq LIMIT ?"
    clocks = [row[0] for row in index.db.execute(query, [first.seq, horizon, _MAX_CUTS])]
    for time in clocks or [horizon]:
        standing, seq, _ = _replay(index, time)
        if seq <= first.seq or size > _MAX_CUT_BYTES:
            break
        nodes, kept = standing.nodes, {"standing": standing.pack(), "R": _r_of(index, standing)}
        context = {"ranks": str(nodes.ranks), "nodelist": str(nodes.hosts), "seq": seq}
        records.append(Record(seq, Event(standing.clock, "truncate", context), kept))
        size += len(json.dumps(kept))
    return {"cuts": records}
