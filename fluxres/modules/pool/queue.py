"""Who waits for what, and who is served next. No I/O.

All claims stand in one order. A claim that lacks items lets no later one pass in its pools, so none
starves. Each gets all its pools at once, so none deadlocks. Only a claim that the supply is too
small for steps aside, and keeps its place.

A job also needs cores, so at its turn it gets an *offer*, which holds nothing. The job then asks
the scheduler, and *takes* the offer when it has its cores. Later claims may use the items
meanwhile. If the first job in line finds them gone, it is served like a command from then on: it
gets its lease first, and its cores second. So is a job that needs a provider's items.

Equal claims stand in one line, so serving costs by the number of kinds of claim.
"""

import heapq
import itertools
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Container, Iterator, Mapping

from fluxres.model.pools import Supply, Wants, impossible
from fluxres.wire.typed import Struct

Items = dict[str, list[str]]  # By pool.

HEAD_START_S = 1.0  # For this long, no later command gets the items of a new offer.

_MAX_OFFERS_PER_LINE = 128


class Claim(Struct, frozen=True, order=True, gc=False):
    """A request for a lease. Claims sort in the order in which they are served."""

    since: float
    job: int  # 0 if it is not a job's.
    key: str
    wants: Wants
    holder: str = ""
    ttl_s: float = 0.0  # A job's lease has none: it lasts as long as the job's tasks.
    kind: int = 0  # Jobs of one kind are alike to a scheduler. It is 0 for a command.


class Queue:
    def __init__(self) -> None:
        self.claims: dict[str, Claim] = {}  # By key.
        self.offers: dict[str, float] = {}  # When each was made, by key.
        self._lines: dict[tuple[Wants, int], list[Claim]] = {}
        self._taking: set[str] = set()
        self._passed: set[str] = set()  # Jobs that were first in line, and found their items gone.

    def add(self, claim: Claim) -> None:
        self.claims[claim.key] = claim
        insort(self._lines.setdefault((claim.wants, claim.kind), []), claim)

    def remove(self, key: str) -> None:
        if claim := self.claims.pop(key, None):
            line = self._lines[claim.wants, claim.kind]
            del line[bisect_left(line, claim)]
            if not line:
                del self._lines[claim.wants, claim.kind]
            self.offers.pop(key, None)
            self._passed.discard(key)

    def take(self, key: str) -> None:
        """The next `serve` grants the claim, or else ends its offer."""
        if key in self.offers:
            self._taking.add(key)

    def _each_line(self) -> Iterator[tuple[Wants, list[Claim]]]:
        return ((wants, line) for (wants, _), line in self._lines.items())

    def place(self, claim: Claim) -> int:
        """Its place, from 1, among the claims that share a pool with it."""
        pools = dict(claim.wants).keys()
        rivals = (line for wants, line in self._each_line() if pools & dict(wants).keys())
        return 1 + sum(bisect_left(line, claim) for line in rivals)

    def waiting(self) -> Counter[str]:
        """The number of claims, by pool."""
        counts = Counter[str]()
        for wants, line in self._each_line():
            counts.update({name: len(line) for name, _ in wants})
        return counts

    def wanted(self, pool: str, supplies: Mapping[str, Supply]) -> int:
        """How many of a pool's items could be put to use, if its provider lent them."""
        most = {name: s.size if s.provided else s.usable for name, s in supplies.items()}
        return sum(
            dict(wants).get(pool, 0) * len(line)
            for wants, line in self._each_line()
            if all(count <= most[name] for name, count in wants)
        )

    def hopeless(self, supplies: Mapping[str, Supply]) -> list[tuple[Claim, str]]:
        verdicts = ((line, impossible(wants, supplies)) for wants, line in self._each_line())
        return [(claim, why) for line, why in verdicts if why for claim in reversed(line)]

    def serve(
        self,
        supplies: Mapping[str, Supply],
        held: Mapping[str, Mapping[str, str]],
        confirmed: Container[tuple[str, str]],
        now: float = 0.0,
    ) -> list[tuple[Claim, Items]]:
        """Take out the claims that are granted now, and make `offers` anew.

        A provider's item must be `confirmed`.
        """
        names = {name for wants, _ in self._lines for name, _ in wants}
        stock = _Stock({name: supplies[name] for name in names}, held, confirmed)
        usable = {name: supplies[name].usable for name in names}
        heads = sorted(  # Each claim, its place in its line, and the offers before it there.
            (line[0], 0, 0)
            for wants, line in self._each_line()
            if all(count <= usable[name] for name, count in wants)
        )
        granted, offers, contested = [], dict[str, float](), set[str]()
        while heads:
            claim, at, offered = heapq.heappop(heads)
            key, wants, pools = claim.key, claim.wants, dict(claim.wants).keys()
            is_first, is_taking = contested.isdisjoint(pools), key in self._taking
            is_lent = any(supplies[name].provided for name in pools)
            if is_taking or is_lent or not claim.kind or key in self._passed:
                is_served = stock.has(wants, with_promised=is_taking)
                if is_served:
                    granted.append((claim, stock.take(wants)))
                elif is_taking and is_first:
                    self._passed.add(key)
            else:
                # The first in line keeps its offer, and so its place with the scheduler.
                is_served = (is_first and key in self.offers) or stock.has(wants, offered + 1)
                if is_served:
                    offers[key], offered = self.offers.get(key, now), offered + 1
                    contested.update(pools)
                    if now < offers[key] + HEAD_START_S:
                        stock.promised.update(dict(wants))
            line = self._lines[wants, claim.kind]
            if is_served and at + 1 < len(line) and offered < _MAX_OFFERS_PER_LINE:
                heapq.heappush(heads, (line[at + 1], at + 1, offered))
            elif not (is_served or offered):
                contested.update(pools)
                stock.close(wants)
        self.offers, self._taking = offers, set()
        for claim, _ in granted:
            self.remove(claim.key)
        return granted


class _Stock:
    """What is left of the pools during one round of serving."""

    def __init__(
        self,
        supplies: Mapping[str, Supply],
        held: Mapping[str, Mapping[str, str]],
        confirmed: Container[tuple[str, str]],
    ) -> None:
        self.promised = Counter[str]()  # What new offers are for.
        self._room: dict[str, int] = {}
        self._free: dict[str, Iterator[str]] = {}
        for name, supply in supplies.items():
            room, free = supply.size - len(held[name]), _free(name, supply, held[name], confirmed)
            if supply.items is not None:
                items = list(itertools.islice(free, max(room, 0)))
                room, free = len(items), iter(items)
            self._room[name], self._free[name] = room, free

    def has(self, wants: Wants, times: int = 1, *, with_promised: bool = True) -> bool:
        return all(
            count * times <= self._room[name] - (0 if with_promised else self.promised[name])
            for name, count in wants
        )

    def take(self, wants: Wants) -> Items:
        for name, count in wants:
            self._room[name] -= count
        return {name: list(itertools.islice(self._free[name], count)) for name, count in wants}

    def close(self, wants: Wants) -> None:
        """No later claim gets anything of these pools."""
        self._room.update((name, 0) for name, _ in wants)


def _free(
    pool: str, supply: Supply, held: Container[str], confirmed: Container[tuple[str, str]]
) -> Iterator[str]:
    """The items of a pool that only has a size are numbers."""
    for item in map(str, range(supply.size)) if supply.items is None else supply.items:
        is_good = item not in supply.drained and (not supply.provided or (pool, item) in confirmed)
        if is_good and item not in held:
            yield item
