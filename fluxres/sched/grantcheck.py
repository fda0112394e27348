"""Checks the grants in the harness against its own record, so it need not trust the free list."""

from fluxres.model import IdSet, ResourceSet, rankmap
from fluxres.model.constraint import Constraint
from fluxres.model.idset import EMPTY
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import name_ranks
from fluxres.sched import bitset
from fluxres.sched.queue import Job
from fluxres.sched.share import Share, shares_in

_ANYWHERE = Constraint()
_Groups = list[tuple[Share, IdSet]]


class GrantChecker:
    """A group of ranks that one job takes whole is checked at once, and other ranks one by one."""

    def __init__(self, resources: ResourceSet) -> None:
        self._left: dict[int, Share] = {}  # Of the ranks that were ever held in part.
        self._taken = EMPTY  # The ranks that are held whole.
        self._shared: dict[int, int] = {}  # How many jobs each other busy rank has.
        self._held: dict[int, tuple[IdSet, _Groups]] = {}  # Each job's whole ranks, and the rest.
        self.set_resources(resources)

    def set_resources(self, resources: ResourceSet) -> None:
        """Ranks may come and go, and busy ones must stay as they are."""
        self._resources, self._ranks_with = resources, rankmap.group(shares_in(resources))
        self._whole = rankmap.by_rank(self._ranks_with.items())
        self._left = {rank: self._left[rank] for rank in self._shared}

    def admit(self, job: Job, placement: ResourceSet, up: IdSet) -> str:
        """Book the placement and return "", or say what is wrong with it."""
        held, constraint = shares_in(placement), job.demand.constraint
        if not (ranks := placement.nodes.ranks) <= up:
            return f"it is on {name_ranks(ranks - up)}, not up"
        if constraint != _ANYWHERE and not ranks <= constraint.ranks_in(self._resources):
            return "that breaks its constraint"
        if not ranks.isdisjoint(self._taken):
            rank = (ranks & self._taken).first
            cores = placement.shape_of(rank).cores
            return f"rank {rank} does not have core {cores} free"
        whole, parts = EMPTY, _Groups()
        for share, ids in held:
            is_idle = not self._shared or self._shared.keys().isdisjoint(ids)
            if is_idle and ids <= self._ranks_with.get(share, EMPTY):
                whole = ids if whole is EMPTY else whole | ids
                continue
            parts.append((share, ids))
            for rank in ids:
                if fault := _not_free(share, self._left.get(rank) or self._whole[rank]):
                    return f"rank {rank} {fault}"
        if not _matches(job.demand, held, ranks) or (job.demand.exclusive and parts):
            return f"that is not what it asks for, {job.demand}"
        self._held[job.id] = whole, parts
        self._move(whole, parts, -1)
        return ""

    def release(self, job_id: int) -> None:
        self._move(*self._held.pop(job_id), +1)

    def _move(self, whole: IdSet, parts: _Groups, sign: int) -> None:
        if whole is not EMPTY:
            self._taken ^= whole
        for share, ids in parts:
            for rank in ids:
                cores, gpus, memory_bytes = self._left.get(rank) or self._whole[rank]
                memory_bytes += sign * share.memory_bytes
                self._left[rank] = Share(cores ^ share.cores, gpus ^ share.gpus, memory_bytes)
                if jobs := self._shared.pop(rank, 0) - sign:
                    self._shared[rank] = jobs


def _matches(demand: Demand, held: _Groups, ranks: IdSet) -> bool:
    """Whether the shares are exactly the demand's slots, or for whole nodes, hold them."""
    if demand.nodes and len(ranks) != demand.nodes:
        return False
    each, total = demand.slots // demand.nodes if demand.nodes else 0, 0
    for share, ids in held:
        amount = share.cores.bit_count(), share.gpus.bit_count(), share.memory_bytes
        slots = each or amount[0] // demand.cores
        if demand.exclusive:
            if share.capacity(idle=True).slots(demand) < each:
                return False
        elif amount != (slots * demand.cores, slots * demand.gpus, slots * demand.memory_bytes):
            return False
        total += slots * len(ids)
    return total == demand.slots


def _not_free(share: Share, left: Share) -> str:
    if cores := share.cores & ~left.cores:
        return f"does not have core {bitset.to_idset(cores)} free"
    if gpus := share.gpus & ~left.gpus:
        return f"does not have GPU {bitset.to_idset(gpus)} free"
    if share.memory_bytes > left.memory_bytes:
        return f"has {left.memory_bytes} bytes of memory free, not {share.memory_bytes}"
    return ""
