"""`resource.status` and `resource.sched-status`: Flux's payloads, with keys added."""

from fluxres.model import rankmap
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.model.shape import Shape
from fluxres.modules.resource.values.state import State
from fluxres.modules.resource.views import bulk, formats
from fluxres.wire.message import Json


def status(
    state: State, allocated: ResourceSet, epoch: str, *, with_drains: bool = True
) -> bulk.Response:
    """Flux's clients find a rank's host by its place in R, so every rank is there, if coreless."""
    every, removed = state.resources, state.roster.removed
    if coreless := state.unknown | removed:
        every = ResourceSet(state.nodes.select(coreless), {Shape(): coreless}).updated(every)
    head = {
        "drain": _drains(state) if with_drains else {},
        "online": str(state.online - removed),
        "offline": str(state.ranks - state.online),
        "exclude": str(state.excluded),
        "torpid": str(state.torpid),
        "stopped": str(state.drains.stopped),
        "pending": str(state.pending),
        "unknown": str(state.unknown),
        "removed": str(removed),
        "up": str(state.up),
        "allocated": encode_r(allocated),
        "probe_errors": {str(ranks): reason for reason, ranks in state.failures.items()},
        "seq": state.seq,
        "epoch": epoch,
    }
    return bulk.Response(head, "R", formats.encode(encode_r(every._replace(scheduling=None))))


def _drains(state: State) -> Json:
    """As in Flux, times are whole seconds, and drains that then look alike share an entry."""
    removed = state.roster.removed
    alike = rankmap.group(
        ((round(d.timestamp), d.reason, d.source, d.userid, d.by, d.deadline, d.until), r - removed)
        for d, r in state.drains.shown().items()
    )
    entries = {}
    for (time, reason, source, userid, *more), ranks in alike.items():
        entry = {"timestamp": float(time), "reason": reason, "source": source, "userid": userid}
        if any(more):
            entry |= {k: v for k, v in zip(("by", "deadline", "until"), more, strict=True) if v}
        entries[str(ranks)] = entry
    return entries


def sched_status(state: State, allocated: ResourceSet) -> Json:
    def part(ranks: IdSet) -> Json:
        return encode_r(state.resources.select(ranks - state.excluded)._replace(scheduling=None))

    every = state.resources.ranks
    return {"all": part(every), "down": part(every - state.up), "allocated": encode_r(allocated)}
