"""Checks the grants in the harness against its own record, so it need not trust the free list."""

from fluxres.model import IdSet, ResourceSet
from fluxres.model.allocation import is_exact
from fluxres.model.constraint import Constraint
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import name_ranks
from fluxres.sched import bitset
from fluxres.sched.freelist import Share, shares_by_rank
from fluxres.sched.queue import Job


class GrantChecker:
    def __init__(self, resources: ResourceSet) -> None:
        self._resources = resources
        self._whole = shares_by_rank(resources)
        self._left = dict(self._whole)
        self._held: dict[int, dict[int, Share]] = {}

    def admit(self, job: Job, placement: ResourceSet, up: IdSet) -> str:
        """Book the placement and return "", or say what is wrong with it."""
        held, constraint = shares_by_rank(placement), job.demand.constraint
        if down := placement.ranks - up:
            return f"it is on {name_ranks(down)}, not up"
        is_constrained = constraint != Constraint()
        if is_constrained and not placement.ranks <= constraint.ranks_in(self._resources):
            return "that breaks its constraint"
        for rank, share in held.items():
            if fault := _not_free(share, self._left[rank]):
                return f"rank {rank} {fault}"
        if not self._matches(job.demand, held):
            return f"that is not what it asks for, {job.demand}"
        self._held[job.id] = held
        self._move(held, -1)
        return ""

    def release(self, job_id: int) -> None:
        self._move(self._held.pop(job_id), +1)

    def _move(self, held: dict[int, Share], sign: int) -> None:
        for rank, share in held.items():
            cores, gpus, memory_bytes = self._left[rank]
            memory_bytes += sign * share.memory_bytes
            self._left[rank] = Share(cores ^ share.cores, gpus ^ share.gpus, memory_bytes)

    def _matches(self, demand: Demand, held: dict[int, Share]) -> bool:
        if demand.nodes and len(held) != demand.nodes:
            return False
        each = demand.slots // demand.nodes if demand.nodes else 0
        if demand.exclusive:
            return all(
                share == self._whole[rank] and share.capacity(idle=True).slots(demand) >= each
                for rank, share in held.items()
            )
        return is_exact(demand, (share.capacity()[:3] for share in held.values()))


def _not_free(share: Share, left: Share) -> str:
    if cores := share.cores & ~left.cores:
        return f"does not have core {bitset.to_idset(cores)} free"
    if gpus := share.gpus & ~left.gpus:
        return f"does not have GPU {bitset.to_idset(gpus)} free"
    if share.memory_bytes > left.memory_bytes:
        return f"has {left.memory_bytes} bytes of memory free, not {share.memory_bytes}"
    return ""
