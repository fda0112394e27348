"""Sets of ids as the bits of an int. Their operations cost a fraction of an IdSet's."""

from collections.abc import Iterable, Iterator

from fluxres.model import IdSet

Bitset = int


def from_idset(ids: IdSet) -> Bitset:
    return sum((2 << last) - (1 << first) for first, last in ids.ranges())


def from_ids(ids: Iterable[int]) -> Bitset:
    """Make a set of ids that are all different."""
    return sum(1 << id_ for id_ in ids)


def to_idset(bits: Bitset) -> IdSet:
    return IdSet.from_ranges((run.start, run.stop - 1) for run in _runs(bits))


def ids(bits: Bitset) -> Iterator[int]:
    for run in _runs(bits):
        yield from run


def first(bits: Bitset) -> int:
    """The smallest id of a set that is not empty."""
    return (bits ^ (bits - 1)).bit_length() - 1


def lowest(bits: Bitset, count: int) -> Bitset:
    """The `count` smallest ids."""
    if not count:
        return 0
    for run in _runs(bits):
        if count <= len(run):
            return bits & ((1 << run.start + count) - 1)
        count -= len(run)
    return bits


def _runs(bits: Bitset) -> Iterator[range]:
    """Yield the ranges of consecutive ids."""
    at = 0
    while bits:
        gap = first(bits)
        bits >>= gap
        length = first(bits + 1)
        bits >>= length
        yield range(at + gap, at := at + gap + length)
