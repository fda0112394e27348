"""What is allocated on each rank, and whether a scheduler's grant may be added to it. No I/O."""

from collections.abc import Iterable, Mapping

from fluxres.model import rankmap
from fluxres.model.allocation import Share, shares
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.nodes import name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.shape import Shape
from fluxres.model.size import format_size
from fluxres.model.windows import Window, overrun

_NOTHING = Share()


class Bookings:
    def __init__(self) -> None:
        self.grants: dict[int, ResourceSet] = {}  # By job.
        self._shares: dict[int, Mapping[int, Share]] = {}  # By job, and then by rank.
        self._busy: dict[int, Share] = {}  # By rank.

    def check_free(self, granted: Mapping[int, Share], whole: Mapping[int, Share]) -> None:
        """Raise InputError if any of a grant is booked. `whole` has all that its ranks have."""
        for rank, share in granted.items():
            busy = self._busy.get(rank, _NOTHING)
            if twice := share.cores & busy.cores:
                raise InputError(f"core {twice} of rank {rank} is busy")
            if share.gpus and (twice := share.gpus & busy.gpus):
                raise InputError(f"GPU {twice} of rank {rank} is busy")
            if share.memory_bytes > (free := whole[rank].memory_bytes - busy.memory_bytes):
                raise InputError(
                    f"it has {format_size(share.memory_bytes)} of memory on rank {rank}, "
                    f"where {format_size(max(free, 0))} is free"
                )

    def book(self, job_id: int, grant: ResourceSet, by_rank: Mapping[int, Share] = {}) -> None:
        """A caller that has the grant's shares passes them."""
        self.grants[job_id], self._shares[job_id] = grant, by_rank or shares(grant)
        for rank, share in self._shares[job_id].items():
            cores, gpus, size = self._busy.get(rank, _NOTHING)
            self._busy[rank] = Share(
                cores | share.cores, gpus | share.gpus, size + share.memory_bytes
            )

    def release(self, job_id: int) -> ResourceSet | None:
        """Returns what the job held, if it held anything."""
        if (grant := self.grants.pop(job_id, None)) is None:
            return None
        for rank, share in self._shares.pop(job_id).items():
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


def check_in_time(
    ranks: IdSet, windows: Iterable[Window], now: float, duration_s: float, userid: int
) -> None:
    for window in overrun(windows, now, duration_s, userid):
        if shared := window.ranks & ranks:
            raise InputError(f"it would run into {window.title} of {name_ranks(shared)}")
