"""The state at one moment: Flux's `status` and `sched-status` with keys added, and a summary."""

from fluxres.messages.resource import SchedStatuses, ShownDrain, Statuses, Totals
from fluxres.model import rankmap
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.modules.resource.state import State
from fluxres.modules.resource.state.drains import Drain
from fluxres.modules.resource.state.inventory import undescribed
from fluxres.wire.message import Json


def status(state: State, allocated: ResourceSet, *, with_drains: bool = True) -> Statuses:
    """Flux's clients find a rank's host by its place in R, so every rank is there, if coreless."""
    every = state.resources
    if coreless := state.unknown | state.removed:
        every = undescribed(state.nodes.select(coreless)).updated(every)
    return Statuses(
        drain=_drains(state) if with_drains else {},
        online=state.online - state.removed,
        offline=state.ranks - state.online,
        exclude=state.excluded,
        torpid=state.torpid,
        stopped=state.drains.stopped,
        pending=state.pending,
        unknown=state.unknown,
        removed=state.removed,
        up=state.up,
        allocated=encode_r(allocated),
        probe_errors={str(ranks): reason for reason, ranks in state.failures.items()},
        R=encode_r(every._replace(scheduling=None)),
    )


def _drains(state: State) -> dict[str, ShownDrain]:
    """As in Flux, times are whole seconds, and drains that then look alike share an entry."""
    shown = state.drains.shown().items()
    alike = rankmap.group((_shown(drain), ranks - state.removed) for drain, ranks in shown)
    return {str(ranks): drain for drain, ranks in alike.items()}


def _shown(drain: Drain) -> ShownDrain:
    who = drain.source, drain.userid, drain.by
    timers = drain.deadline or None, drain.until or None
    return ShownDrain(round(drain.timestamp, 0), drain.reason, *who, *timers)


def sched_status(state: State, allocated: ResourceSet, allocated_error: str) -> SchedStatuses:
    def part(ranks: IdSet) -> Json:
        return encode_r(state.resources.select(ranks - state.excluded)._replace(scheduling=None))

    every = state.resources.ranks
    return SchedStatuses(part(every), part(every - state.up), encode_r(allocated), allocated_error)


def summary(state: State, *, store_failing: bool) -> Totals:
    every, up = state.resources, state.resources.select(state.up)
    drains = (drain for drain, ranks in state.drains.groups.items() if not ranks <= state.removed)
    return Totals(
        maintenance=[state.describe(window) for window in state.windows.maintenance],
        pools=state.shown_pools,
        seq=state.seq,
        inventory_seq=state.inventory_seq,
        complete=state.complete,
        nodelist=state.present.hosts,
        ranks=state.ranks,
        up=state.up,
        why=dict(state.why),
        drained_by={source: r & state.ranks for source, r in state.drains.by_source.items()},
        oldest_drain=min((drain.timestamp for drain in drains), default=None),
        ncores=every.ncores,
        ngpus=every.ngpus,
        memory_bytes=every.memory_bytes,
        up_ncores=up.ncores,
        up_ngpus=up.ngpus,
        store_failing=store_failing,
    )
