"""Sets of ids as the bits of an int, whose operations cost a fraction of an IdSet's."""

from collections.abc import Iterable, Iterator

from fluxres.model import IdSet

Bits = int


def from_idset(ids: IdSet) -> Bits:
    return sum((2 << last) - (1 << first) for first, last in ids.ranges())


def from_ids(ids: Iterable[int]) -> Bits:
    """No id may repeat."""
    return sum(1 << id_ for id_ in ids)


def to_idset(bits: Bits) -> IdSet:
    return IdSet.from_ranges((run.start, run.stop - 1) for run in _runs(bits))


def each(bits: Bits) -> Iterator[int]:
    for run in _runs(bits):
        yield from run


def first(bits: Bits) -> int:
    return (bits ^ (bits - 1)).bit_length() - 1


def head(bits: Bits, count: int) -> Bits:
    """The `count` smallest ids."""
    if not count:
        return 0
    for run in _runs(bits):
        if count <= len(run):
            return bits & ((1 << run.start + count) - 1)
        count -= len(run)
    return bits


def _runs(bits: Bits) -> Iterator[range]:
    at = 0
    while bits:
        gap = first(bits)
        bits >>= gap
        length = first(bits + 1)
        bits >>= length
        yield range(at + gap, at := at + gap + length)
