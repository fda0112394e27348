"""Checks that a scheduler's grant suits a job, and makes the job's allocation from it. No I/O.

Short jobs get the same few grants again and again, so the verdicts on small grants are kept for as
long as the resources stay the same. Whether a grant is free is for `bookings` to say.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from fluxres.client.view import ResourceUpdate
from fluxres.model.allocation import Share, count_tasks, is_exact, shares
from fluxres.model.errors import InputError, count_of
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.model.setops import intersection
from fluxres.model.size import format_size
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.submission import allocation_of
from fluxres.wire import typed
from fluxres.wire.message import Json

_MAX_KEPT = 4096


class Grant(NamedTuple):
    """A grant that suits its job."""

    resources: ResourceSet
    shares: dict[int, Share]  # What it has of each of its ranks.
    whole: dict[int, Share]  # All that those ranks have.
    allocation: ev.Allocation

    def during(self, starttime: float, expiration: float) -> "Grant":
        r = self.allocation.R or {}
        r = r | {"execution": r["execution"] | {"starttime": starttime, "expiration": expiration}}
        return Grant(
            self.resources._replace(starttime=starttime, expiration=expiration),
            self.shares,
            self.whole,
            replace(self.allocation, starttime=starttime, expiration=expiration, R=r),
        )


class Grants:
    def __init__(self) -> None:
        self._kept: dict[object, Grant] = {}
        self._kept_for: ResourceUpdate | None = None

    def check(self, r: Json, job: ev.Submission, now: ResourceUpdate, *, is_stock: bool) -> Grant:
        """Raises InputError. `is_stock` says that the scheduler is one of Flux's own."""
        if self._kept_for is not now or len(self._kept) >= _MAX_KEPT:
            self._kept, self._kept_for = {}, now
        if isinstance(execution := r.get("execution"), dict):  # The times are ours to set.
            r = r | {"execution": execution | {"starttime": 0, "expiration": 0}}
        key = typed.encode(r), job.demand, job.tasks, job.per, is_stock
        if (grant := self._kept.get(key)) is None:
            grant = _checked(decode_r(r), job, now, is_stock)
            if len(grant.shares) == 1:
                self._kept[key] = grant
        return grant


def _checked(offer: ResourceSet, job: ev.Submission, now: ResourceUpdate, is_stock: bool) -> Grant:
    demand, whole = job.demand, now.resources.select(offer.ranks)
    if is_stock and demand.exclusive:  # Whole nodes come with their memory.
        offer = offer._replace(memory=whole.memory)
    check_suits(demand, offer, whole, now.why)
    if not is_stock:  # Fluxion's node-exclusive policies round up to whole nodes.
        check_no_excess(demand, offer)
    # Names, layout and properties come from the canonical set, whatever the scheduler wrote.
    resources = intersection(whole, offer._replace(nodes=whole.nodes))._replace(
        memory=offer.memory,
        properties={name: r for name, r in whole.properties.items() if name[0] != "+"},
        nslots=demand.slots,
        scheduling=None,
    )
    granted = shares(resources)
    ntasks = sum(count_tasks(demand, job.tasks, granted, job.per).values())
    return Grant(resources, granted, shares(whole), allocation_of(resources, ntasks))


def check_suits(
    demand: Demand, grant: ResourceSet, whole: ResourceSet, why: Mapping[str, IdSet]
) -> None:
    """Raise InputError unless all of the grant exists, is up, and holds what the job asks for.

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
        share = granted[rank]
        for name, absent in [("core", share.cores - there.cores), ("GPU", share.gpus - there.gpus)]:
            if absent:
                raise InputError(f"rank {rank} has no {name} {absent}")
        if demand.exclusive and share != there:
            raise InputError(f"the job asks for whole nodes, and this is a part of rank {rank}")
    count_tasks(demand, demand.slots, granted)


def check_no_excess(demand: Demand, grant: ResourceSet) -> None:
    """For a grant that has passed `check_suits`, and so has enough for the demand."""
    amounts = [(len(s.cores), len(s.gpus), s.memory_bytes) for s in shares(grant).values()]
    if not (demand.exclusive or is_exact(demand, amounts)):
        slot = [count_of(demand.cores, "core")]
        slot += [count_of(demand.gpus, "GPU")] if demand.gpus else []
        slot += [f"{format_size(demand.memory_bytes)} of memory"] if demand.memory_bytes else []
        asked = f"{demand.slots} x ({', '.join(slot)})"
        raise InputError(f"that is more than the job asks for, {asked}")
