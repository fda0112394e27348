"""Divides a grant among a job's tasks, and works out what the grants leave free."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.fit import slots_in
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.setops import difference

if TYPE_CHECKING:
    from fluxres.model.jobspec import Demand
    from fluxres.model.shell_options import PerResource


class Share(NamedTuple):
    """Cores, GPUs and memory on one rank."""

    cores: IdSet = EMPTY
    gpus: IdSet = EMPTY
    memory_bytes: int = 0


def shares(resources: ResourceSet) -> dict[int, Share]:
    """What a resource set has on each rank, in order of rank."""
    found: dict[int, Share] = {}
    for shape, memory, ranks in rankmap.cross(resources.shapes, resources.memory):
        if shape:
            found |= dict.fromkeys(ranks, Share(shape.cores, shape.gpus, memory or 0))
    return dict(sorted(found.items(), key=lambda item: item[0]))


def is_exact(demand: "Demand", amounts: Iterable[tuple[int, int, int]]) -> bool:
    """Whether a grant has the demand's slots and nothing more.

    `amounts` has the number of cores, of GPUs and of bytes of memory on each granted rank.
    """
    each, total = demand.slots // demand.nodes if demand.nodes else 0, 0
    for amount in amounts:
        slots = each or amount[0] // demand.cores
        if amount != (slots * demand.cores, slots * demand.gpus, slots * demand.memory_bytes):
            return False
        total += slots
    return total == demand.slots


def count_tasks(
    demand: "Demand", tasks: int, grant: dict[int, Share], per: "PerResource | None" = None
) -> dict[int, int]:
    """How many tasks each rank runs, for the ranks that run any.

    Raises InputError if the grant does not hold the demand.
    """
    room = {
        rank: slots_in(demand, len(share.cores), len(share.gpus), share.memory_bytes)
        for rank, share in grant.items()
    }
    if demand.nodes and len(grant) != demand.nodes:
        raise InputError(f"it has {len(grant)} nodes, and the job asks for {demand.nodes}")
    if sum(room.values()) < demand.slots or min(room.values()) < demand.slots // (
        demand.nodes or demand.slots
    ):
        raise InputError("it has too few cores, GPUs or memory for the job's slots")
    if per:
        by_core = per.type == "core"
        return {rank: per.tasks * (len(s.cores) if by_core else 1) for rank, s in grant.items()}
    counts, left = {}, tasks
    for place, rank in enumerate(grant):
        ranks_after = len(grant) - place - 1
        even = -(-left // (ranks_after + 1))
        counts[rank] = min(
            left, even if demand.nodes else min(room[rank], max(1, left - ranks_after))
        )
        left -= counts[rank]
    return {rank: count for rank, count in counts.items() if count}


def divide(
    demand: "Demand", share: Share, count: int, per: "PerResource | None" = None
) -> list[Share]:
    """What each of a rank's `count` tasks gets.

    A task gets one slot, unless the node is taken whole or the tasks are counted per resource.
    Then the rank's cores and GPUs are shared out, and neighbours share one if there are too few.
    """

    def part(ids: IdSet, asked: int, place: int) -> IdSet:
        if per and 0 < len(ids) < count:
            return ids.at(IdSet([place * len(ids) // count]))
        each = len(ids) // count if demand.exclusive or per else asked
        if each == len(ids):
            return ids
        return ids.at(IdSet.from_ranges([(place * each, (place + 1) * each - 1)]))

    return [
        Share(part(share.cores, demand.cores, place), part(share.gpus, demand.gpus, place))
        for place in range(count)
    ]


def unallocated(resources: ResourceSet, allocated: ResourceSet) -> ResourceSet:
    """The ranks that have a core or GPU left, with what is left of their memory."""
    left = difference(resources, allocated.select(resources.ranks))
    memory = rankmap.cross(left.memory, allocated.memory)
    return left._replace(
        memory=rankmap.group((max(0, size - (used or 0)), r) for size, used, r in memory if size)
    )
