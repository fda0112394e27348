"""Which job and which rank of the parent each rank of this instance stands for. No I/O."""

from collections.abc import Iterator
from typing import NamedTuple

from fluxres.model.idset import IdSet


class Grant(NamedTuple):
    """The nodes of one of the parent's jobs. They have consecutive ranks here."""

    job: int
    outer: IdSet  # The parent's numbers for them.
    first: int  # The number here of the first.

    @property
    def inner(self) -> IdSet:
        return IdSet.from_ranges([(self.first, self.first + len(self.outer) - 1)])

    def inward(self, ranks: IdSet) -> IdSet:
        return self.inner.at(self.outer.positions(ranks))

    def outward(self, ranks: IdSet) -> IdSet:
        return self.outer.at(self.inner.positions(ranks))


class Grants:
    """The instance's own allocation, and those that it has asked for since."""

    def __init__(self, own: Grant) -> None:
        self.own, self.later = own, dict[int, Grant]()
        self.gone = IdSet([])  # The ranks here that were given back.

    def __iter__(self) -> Iterator[Grant]:
        return iter([self.own, *self.later.values()])

    def inward(self, ranks: IdSet) -> IdSet:
        return IdSet.union_of(grant.inward(ranks) for grant in self) - self.gone
