"""What is allocated on each rank, and whether a scheduler's grant may be added to it. No I/O."""

from collections.abc import Iterable, Mapping

from fluxres.model import rankmap
from fluxres.model.allocation import Share, count_tasks, is_exact, shares
from fluxres.model.errors import InputError, count_of
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.shape import Shape
from fluxres.model.size import format_size
from fluxres.model.windows import Window, overrun

_NOTHING = Share()


class Bookings:
    def __init__(self) -> None:
        self.grants: dict[int, ResourceSet] = {}  # By job.
        self._busy: dict[int, Share] = {}  # By rank.

    def check(
        self, demand: Demand, grant: ResourceSet, whole: ResourceSet, why: Mapping[str, IdSet]
    ) -> None:
        """Raise InputError unless all of the grant exists, is up and free, and suits the job.

        `whole` has all that there is on the granted ranks.
        """
        if unknown := grant.ranks - whole.ranks:
            raise InputError(f"there is no {name_ranks(unknown)}")
        for cause, ranks in why.items():
            if not ranks.isdisjoint(grant.ranks):
                raise InputError(f"{name_ranks(ranks & grant.ranks)}: {cause}")
        granted = shares(grant)
        if unsuited := grant.ranks - demand.constraint.ranks_in(whole):
            raise InputError(f"the job's constraint rules out {name_ranks(unsuited)}")
        for rank, there in shares(whole).items():
            _check_share(rank, granted[rank], there, self._busy.get(rank, _NOTHING))
            if demand.exclusive and granted[rank] != there:
                raise InputError(f"the job asks for whole nodes, and this is a part of rank {rank}")
        count_tasks(demand, demand.slots, granted)

    def book(self, job_id: int, grant: ResourceSet) -> None:
        self.grants[job_id] = grant
        for rank, share in shares(grant).items():
            cores, gpus, size = self._busy.get(rank, _NOTHING)
            self._busy[rank] = Share(
                cores | share.cores, gpus | share.gpus, size + share.memory_bytes
            )

    def release(self, job_id: int) -> ResourceSet | None:
        """Returns what the job held, if it held anything."""
        if (grant := self.grants.pop(job_id, None)) is None:
            return None
        for rank, share in shares(grant).items():
            cores, gpus, size = self._busy.pop(rank)
            if cores := cores - share.cores:
                self._busy[rank] = Share(cores, gpus - share.gpus, size - share.memory_bytes)
        return grant

    def allocated(self, resources: ResourceSet) -> ResourceSet:
        ranks_with: dict[Share, list[int]] = {}
        for rank, share in self._busy.items():
            ranks_with.setdefault(share, []).append(rank)
        groups = [(share, IdSet(ranks) & resources.ranks) for share, ranks in ranks_with.items()]
        return resources.select(IdSet(self._busy))._replace(
            shapes=rankmap.group(
                (Shape(share.cores, share.gpus), ranks) for share, ranks in groups
            ),
            memory=rankmap.group((s.memory_bytes, ranks) for s, ranks in groups if s.memory_bytes),
            scheduling=None,
        )


def check_no_excess(demand: Demand, grant: ResourceSet) -> None:
    """For a grant that has passed `Bookings.check`, and so has enough for the demand."""
    amounts = [(len(s.cores), len(s.gpus), s.memory_bytes) for s in shares(grant).values()]
    if not (demand.exclusive or is_exact(demand, amounts)):
        slot = [count_of(demand.cores, "core")]
        slot += [count_of(demand.gpus, "GPU")] if demand.gpus else []
        slot += [f"{format_size(demand.memory_bytes)} of memory"] if demand.memory_bytes else []
        asked = f"{demand.slots} x ({', '.join(slot)})"
        raise InputError(f"that is more than the job asks for, {asked}")


def check_in_time(ranks: IdSet, windows: Iterable[Window], now: float, duration_s: float) -> None:
    for window in overrun(windows, now, duration_s):
        if shared := window.ranks & ranks:
            raise InputError(f"it would run into maintenance {window.id} of {name_ranks(shared)}")


def _check_share(rank: int, granted: Share, there: Share, busy: Share) -> None:
    for name, ids, existing, taken in [
        ("core", granted.cores, there.cores, busy.cores),
        ("GPU", granted.gpus, there.gpus, busy.gpus),
    ]:
        if absent := ids - existing:
            raise InputError(f"rank {rank} has no {name} {absent}")
        if twice := ids & taken:
            raise InputError(f"{name} {twice} of rank {rank} is busy")
    if granted.memory_bytes > (free := there.memory_bytes - busy.memory_bytes):
        raise InputError(
            f"it has {format_size(granted.memory_bytes)} of memory on rank {rank}, "
            f"where {format_size(max(free, 0))} is free"
        )
