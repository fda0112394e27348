"""`resource.summary`: the state in brief, complete or not. It starts no probe."""

from fluxres.modules.resource.values.state import State
from fluxres.wire.message import Json


def summary(state: State) -> Json:
    every, up = state.resources, state.resources.select(state.up)
    drains = (
        drain for drain, ranks in state.drains.groups.items() if not ranks <= state.roster.removed
    )
    return state.plans() | {
        "seq": state.seq,
        "inventory_seq": state.inventory_seq,
        "complete": state.complete,
        "nodelist": str(state.targets.hosts),
        "ranks": str(state.ranks),
        "up": str(state.up),
        "why": {cause: str(ranks) for cause, ranks in state.why.items()},
        "drained_by": {s: str(ranks & state.ranks) for s, ranks in state.drains.by_source.items()},
        "oldest_drain": min((drain.timestamp for drain in drains), default=None),
        "ncores": every.ncores,
        "ngpus": every.ngpus,
        "memory_bytes": every.memory_bytes,
        "up_ncores": up.ncores,
        "up_ngpus": up.ngpus,
    }
