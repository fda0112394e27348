"""`resource.import`: drains and undrains from another eventlog, with their own times. No I/O."""

from typing import NamedTuple

from fluxres.model.document import Field
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.modules.resource.commands.orders import Order
from fluxres.modules.resource.values.drains import ADMIN, IMPORTED_ID, Drain
from fluxres.modules.resource.values.state import Draft
from fluxres.wire.message import Json

LATEST = 2.0**33  # In the year 2242. A time in milliseconds lies beyond it.


class Past(NamedTuple):
    timestamp: float
    name: str  # drain or undrain.
    ranks: IdSet
    reason: str
    overwrite: int


class History(NamedTuple):
    events: list[Past]
    absent: list[tuple[str, float, str]]  # Drained hosts that this instance lacks: since when, why.

    def to_json(self, nodes: Nodes) -> Json:
        events = [[time, name, str(ranks), *rest] for time, name, ranks, *rest in self.events]
        return {"nodelist": str(nodes.hosts), "events": events, "absent": self.absent}


def decode_history(payload: Json, nodes: Nodes) -> History:
    """Everything is checked here, so that `apply` cannot fail half way."""
    root, events, absent = Field(payload), [], []
    if root.get("nodelist").text() != str(nodes.hosts):
        raise InputError("the instance's hosts have changed meanwhile: import again")
    for entry in root.get("events").items():
        time, name, ranks, reason, overwrite = _fields(entry, 5)
        event = Past(time.number(), name.text(), ranks.idset(), _reason(reason), overwrite.count())
        if not (
            0 < event.timestamp < LATEST
            and event.name in ("drain", "undrain")
            and event.ranks <= nodes.ranks
            and event.overwrite <= 2
        ):
            entry.fail("it is not a drain or undrain of this instance's ranks")
        events.append(event)
    for entry in root.get("absent", []).items():
        host, time, reason = _fields(entry, 3)
        absent.append((_reason(host), min(time.number(), LATEST), _reason(reason)))
    return History(events, absent)


def _fields(entry: Field, count: int) -> list[Field]:
    if len(fields := list(entry.items())) != count:
        entry.fail(f"expected {count} items")
    return fields


def _reason(field: Field) -> str:
    Order(IdSet(), 0, field.text()).check()
    return field.text()


def apply(history: History, userid: int, draft: Draft) -> Json:
    """The other log's drains stand beside those made here, and its undrains lift only its own."""
    before, now = draft.state, draft.now
    own = IdSet.union_of(r for drain, r in before.drains.groups.items() if drain.id != IMPORTED_ID)
    kept, count = IdSet(), 0
    for timestamp, name, touched, reason, overwrite in history.events:
        if touched:
            kept |= touched & own
            draft.now, count = timestamp, count + 1
            where = {"idset": str(touched), "nodelist": str(before.nodes.hosts_of(touched))}
            why = {"reason": reason} if reason else {}
            who: Json = {"source": ADMIN, "userid": userid, "imported": True, "id": IMPORTED_ID}
            draft.log(name, None, **where, **why, overwrite=overwrite, **who)
    draft.now = now
    drains = draft.state.drains
    known = {who for who, drain in drains.absent if drain.id == IMPORTED_ID}
    absent = {
        (host, 0): Drain(ADMIN, timestamp, reason, False, userid, id=IMPORTED_ID)
        for host, timestamp, reason in history.absent
        if (host, 0) not in known
    }
    draft.update(drains=drains._replace(absent=(*drains.absent, *absent.items())))
    if count or absent:
        more: Json = {"absent": history.absent, "id": IMPORTED_ID} if history.absent else {}
        draft.log("import", None, events=count, userid=userid, **more)
        draft.needs_checkpoint = True  # For the absent hosts, which no event has.
        draft.settle()
    return {
        "seq": draft.state.seq,
        "events": count,
        "drained": str(drains.ranks - before.drains.ranks),
        "undrained": str(before.drains.ranks - drains.ranks),
        "kept": str(kept),
    }
