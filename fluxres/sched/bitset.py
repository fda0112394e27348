"""Sets of ids as the bits of an int. Their operations cost a fraction of an IdSet's."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from fluxres.model import IdSet
from fluxres.model.idset import EMPTY

Bitset = int


def from_idset(ids: IdSet) -> Bitset:
    bits = 0
    for first, last in ids.ranges():
        bits |= (2 << last - first) - 1 << first
    return bits


def from_ids(ids: Iterable[int]) -> Bitset:
    """Make a set of ids that are all different."""
    bits = 0
    for id_ in ids:
        bits |= 1 << id_
    return bits


def to_idset(bits: Bitset) -> IdSet:
    if bits & (bits - 1):
        return IdSet.from_ranges(_ranges(bits))
    return _only(bits.bit_length() - 1) if bits else EMPTY


@lru_cache(4096)
def _only(id_: int) -> IdSet:
    """Short jobs get the same rank again and again, and an IdSet keeps its text."""
    return IdSet([id_])


def ids(bits: Bitset) -> Iterator[int]:
    for low, high in _ranges(bits):
        yield from range(low, high + 1)


def first(bits: Bitset) -> int:
    """The smallest id of a set that is not empty."""
    return (bits ^ (bits - 1)).bit_length() - 1


def lowest(bits: Bitset, count: int) -> Bitset:
    """The `count` smallest ids."""
    if not (bits and count):
        return 0
    low, high = first(bits) + count, bits.bit_length()
    if (below := bits & (1 << low) - 1).bit_count() == count:  # They are consecutive.
        return below
    while low < high:
        middle = (low + high) // 2
        if (bits & (1 << middle) - 1).bit_count() < count:
            low = middle + 1
        else:
            high = middle
    return bits & (1 << low) - 1


def _ranges(bits: Bitset) -> Iterator[tuple[int, int]]:
    """Yield the first and the last id of each run of consecutive ids."""
    if not bits:
        return
    offset = first(bits)
    digits, at = f"0{bits >> offset:b}"[::-1], 0
    while at >= 0:
        end = digits.find("0", at)
        yield offset + at, offset + end - 1
        at = digits.find("1", end)
