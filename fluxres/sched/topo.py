"""Backfill's order, with placements packed by socket, then by node, then by rack."""

from collections.abc import Iterator
from itertools import chain, islice

from fluxres.model import ResourceSet
from fluxres.sched import bits, sockets
from fluxres.sched.backfill import Backfill
from fluxres.sched.bits import Bits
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
        return self.free.carve(search.demand, search.fill(self._ranks(search)), sockets.pack)

    def _ranks(self, search: Search) -> Iterator[int]:
        demand, ranks = search.demand, search.candidates
        if demand.nodes > 1:
            return bits.each(self._racks.gather(ranks, demand.nodes))
        if whole := search.holding(demand.slots, ranks):
            return iter([self._one_rank(search, whole)])
        count = -(-demand.slots // search.slots_on(next(_emptiest_first(search, ranks))))
        roomy = search.holding(-(-demand.slots // count), ranks)
        if roomy.bit_count() >= count:
            ranks = self._racks.gather(roomy, count)
        return _emptiest_first(search, ranks)

    def _one_rank(self, search: Search, ranks: Bits) -> int:
        """The fullest rank with room, which keeps the others whole; but one socket comes first."""
        demand, free = search.demand, self.free
        fullest = islice(_fullest_first(search, ranks), MAX_RANKS_TRIED)
        for rank in chain(fullest, islice(_emptiest_first(search, ranks), 1)):
            if sockets.fits_in_one(demand, demand.slots, free.on(rank), free.shape_of(rank)):
                return rank
        return next(_fullest_first(search, ranks))


def _fullest_first(search: Search, ranks: Bits) -> Iterator[int]:
    while ranks:
        ranks ^= (equal := search.rooms.cores.smallest(ranks))
        yield from bits.each(equal)


def _emptiest_first(search: Search, ranks: Bits) -> Iterator[int]:
    """By the number of the demand's slots that they hold."""
    while ranks:
        best = _holding_most(search, ranks)
        ranks ^= best
        yield from bits.each(best)


def _holding_most(search: Search, ranks: Bits) -> Bits:
    """The rank with the most free cores is the first guess, and is right unless more is asked."""
    while True:
        guess = search.rooms.cores.largest(ranks)
        if search.demand.nodes:  # Each rank gives its share and no more.
            return guess
        slots = search.slots_on(bits.first(guess))
        if not (better := search.holding(slots + 1, ranks)):
            return search.holding(slots, ranks)
        ranks = better
