"""Who waits for what, and who is served next. No I/O.

All claims stand in one order, and none passes an earlier one that shares a pool with it, so none
starves. Each gets all its pools at once, so none deadlocks. Only a claim that the supply is too
small for steps aside, and keeps its place. Equal claims stand in one line, so serving costs by
the number of kinds of claim.
"""

import heapq
import itertools
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from fluxres.model.pools import Supply, Wants, impossible

Items = dict[str, list[str]]  # By pool.


class Claim(NamedTuple):
    """A request for a lease. Claims sort in the order in which they are served."""

    since: float
    job: int  # 0 if it is not a job's.
    key: str
    wants: Wants
    holder: str = ""
    ttl_s: float = 0.0  # A job's lease has none: it lasts as long as the job.


class Queue:
    def __init__(self) -> None:
        self.claims: dict[str, Claim] = {}  # By key.
        self._lines: dict[Wants, list[Claim]] = {}

    def add(self, claim: Claim) -> None:
        self.claims[claim.key] = claim
        insort(self._lines.setdefault(claim.wants, []), claim)

    def remove(self, key: str) -> None:
        if claim := self.claims.pop(key, None):
            line = self._lines[claim.wants]
            del line[bisect_left(line, claim)]
            if not line:
                del self._lines[claim.wants]

    def place(self, claim: Claim) -> int:
        """Its place, from 1, among the claims that share a pool with it."""
        pools = dict(claim.wants).keys()
        rivals = (line for wants, line in self._lines.items() if pools & dict(wants).keys())
        return 1 + sum(bisect_left(line, claim) for line in rivals)

    def waiting(self) -> Counter[str]:
        """The number of claims, by pool."""
        counts = Counter[str]()
        for wants, line in self._lines.items():
            counts.update({name: len(line) for name, _ in wants})
        return counts

    def wanted(self, pool: str, supplies: Mapping[str, Supply]) -> int:
        """How many of a pool's items could be put to use, if its provider lent them."""
        most = {name: s.size if s.provided else s.usable for name, s in supplies.items()}
        return sum(
            dict(wants).get(pool, 0) * len(line)
            for wants, line in self._lines.items()
            if all(count <= most[name] for name, count in wants)
        )

    def hopeless(self, supplies: Mapping[str, Supply]) -> list[tuple[Claim, str]]:
        verdicts = ((line, impossible(wants, supplies)) for wants, line in self._lines.items())
        return [(claim, why) for line, why in verdicts if why for claim in reversed(line)]

    def serve(
        self,
        supplies: Mapping[str, Supply],
        held: Mapping[str, Mapping[str, str]],
        confirmed: Container[tuple[str, str]],
    ) -> list[tuple[Claim, Items]]:
        """Take out the claims that are granted now. A provider's item must be `confirmed`."""
        names = {name for wants in self._lines for name, _ in wants}
        usable = {name: supplies[name].usable for name in names}
        room = {name: supplies[name].size - len(held[name]) for name in names}
        free = {name: _free(name, supplies[name], held[name], confirmed) for name in names}
        heads = sorted(
            (line[0], 0)
            for wants, line in self._lines.items()
            if all(count <= usable[name] for name, count in wants)
        )
        granted = []
        while heads:
            claim, at = heapq.heappop(heads)
            items = {
                name: list(itertools.islice(free[name], count if count <= room[name] else 0))
                for name, count in claim.wants
            }
            is_served = all(len(items[name]) == count for name, count in claim.wants)
            for name, count in claim.wants:
                room[name] = room[name] - count if is_served else 0  # Or later ones would pass it.
            if is_served:
                granted.append((claim, items))
                if at + 1 < len(line := self._lines[claim.wants]):
                    heapq.heappush(heads, (line[at + 1], at + 1))
        for claim, _ in granted:
            self.remove(claim.key)
        return granted


def _free(
    pool: str, supply: Supply, held: Container[str], confirmed: Container[tuple[str, str]]
) -> Iterator[str]:
    """The items of a pool that only has a size are numbers."""
    for item in map(str, range(supply.size)) if supply.items is None else supply.items:
        is_good = item not in supply.drained and (not supply.provided or (pool, item) in confirmed)
        if is_good and item not in held:
            yield item
