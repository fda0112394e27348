"""The backfill scheduler, with placements that are packed by socket, by node and by rack."""

from collections.abc import Iterable, Iterator
from itertools import islice

from fluxres.model import ResourceSet
from fluxres.sched import bitset, sockets
from fluxres.sched.backfill import Backfill
from fluxres.sched.bitset import Bitset
from fluxres.sched.racks import Racks
from fluxres.sched.search import Search

MAX_RANKS_TRIED = 8
"""How many of the fullest ranks are tried for one free socket, before the emptiest is."""


class Topo(Backfill):
    wants_graph = True
    _racks: Racks

    def on_added(self, resources: ResourceSet) -> None:
        super().on_added(resources)
        self._racks = Racks(self.graph, self.resources.nodes)

    def _place(self, search: Search) -> ResourceSet:
        return self.free.place(search.demand, search.fill(self._ranks(search)), sockets.pack)

    def _ranks(self, search: Search) -> Iterable[Bitset]:
        demand, ranks = search.demand, search.candidates
        if demand.nodes > 1:
            return [self._racks.pack(ranks, demand.nodes)]
        if whole := search.with_room_for(demand.slots, ranks):
            return [1 << self._one_rank(search, whole)]
        count = -(-demand.slots // search.slots_on(_emptiest(search, ranks)))
        roomy = search.with_room_for(-(-demand.slots // count), ranks)
        if roomy.bit_count() >= count:
            ranks = self._racks.pack(roomy, count)
        return _emptiest_first(search, ranks)

    def _one_rank(self, search: Search, ranks: Bitset) -> int:
        """Choose the fullest rank with room, so that other ranks stay whole.

        A rank on which one socket holds the job is preferred.
        """
        demand, free = search.demand, self.free
        for rank in _ranks_to_try(search, ranks):
            if sockets.fits_in_one(demand, demand.slots, free.free_on(rank), free.shape_of(rank)):
                return rank
        return next(_fullest_first(search, ranks))


def _ranks_to_try(search: Search, ranks: Bitset) -> Iterator[int]:
    yield from islice(_fullest_first(search, ranks), MAX_RANKS_TRIED)
    yield _emptiest(search, ranks)


def _emptiest(search: Search, ranks: Bitset) -> int:
    return bitset.first(_with_most_slots(search, ranks))


def _fullest_first(search: Search, ranks: Bitset) -> Iterator[int]:
    while ranks:
        yield (rank := bitset.first(search.capacities.cores.smallest(ranks)))
        ranks ^= 1 << rank


def _emptiest_first(search: Search, ranks: Bitset) -> Iterator[Bitset]:
    """Yield groups of ranks by how many of the demand's slots they hold, the most first."""
    while ranks:
        best = _with_most_slots(search, ranks)
        ranks ^= best
        yield best


def _with_most_slots(search: Search, ranks: Bitset) -> Bitset:
    """The ranks that hold the most slots.

    The search begins at the ranks with the most free cores, which are the answer unless GPUs or
    memory are the limit.
    """
    while True:
        guess = search.capacities.cores.largest(ranks)
        if search.demand.nodes:  # Each rank gives its share and no more.
            return guess
        slots = search.slots_on(bitset.first(guess))
        if not (better := search.with_room_for(slots + 1, ranks)):
            return search.with_room_for(slots, ranks)
        ranks = better
