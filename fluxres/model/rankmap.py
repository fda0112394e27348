"""Maps from a value to the ranks that have it. Many equal ranks then cost as little as one."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import compress, pairwise
from typing import TypeVar

from fluxres.model.idset import IdSet

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
L = TypeVar("L", bound=Hashable)


def group(pairs: Iterable[tuple[K, IdSet]]) -> dict[K, IdSet]:
    """Join the ranks of equal values, and drop values without ranks.

    The result is sorted by each value's first rank.
    """
    parts: dict[K, list[IdSet]] = {}
    for value, ranks in pairs:
        if ranks:
            parts.setdefault(value, []).append(ranks)
    joined = ((k, v[0] if len(v) == 1 else IdSet.union_of(v)) for k, v in parts.items())
    return dict(sorted(joined, key=lambda item: item[1].first))


def group_ranks(pairs: Iterable[tuple[K, int]]) -> dict[K, IdSet]:
    """Like `group`, for pairs of a value and a single rank."""
    ranks: dict[K, list[int]] = {}
    for value, rank in pairs:
        ranks.setdefault(value, []).append(rank)
    return group((value, IdSet(having)) for value, having in ranks.items())


def by_rank(pairs: Iterable[tuple[T, IdSet]]) -> dict[int, T]:
    """Expand into one entry for each rank."""
    return {rank: value for value, ranks in pairs for rank in ranks}


def restrict(values: Mapping[K, IdSet], ranks: IdSet) -> Iterator[tuple[K, IdSet]]:
    """The entries of a map, cut down to `ranks`."""
    met = compress(values.items(), ranks.meets(values.values()))
    return ((value, held & ranks) for value, held in met)


def lookup(values: Mapping[K, IdSet], rank: int) -> K | None:
    return next((value for value, ranks in values.items() if rank in ranks), None)


def cross(
    left: Mapping[K, IdSet], right: Mapping[L, IdSet]
) -> Iterator[tuple[K | None, L | None, IdSet]]:
    """Split the ranks of two maps into parts that have one value in each map.

    A part's value is None where a map does not have its ranks. Within each map, the ranks of
    different values must not overlap.
    """
    in_left, in_right = IdSet.union_of(left.values()), IdSet.union_of(right.values())
    both = in_left & in_right
    yield from ((one, None, ranks) for one, ranks in restrict(left, in_left - both))
    yield from ((None, other, ranks) for other, ranks in restrict(right, in_right - both))
    if len(left) * len(right) <= len(both):
        for one, shared in restrict(left, both):
            yield from ((one, other, ranks) for other, ranks in restrict(right, shared))
        return
    # With this many values, a pass over the ranks is cheaper than one over the pairs of values.
    other_of = by_rank(restrict(right, both))
    for one, shared in restrict(left, both):
        parts = group_ranks((other_of[rank], rank) for rank in shared)
        yield from ((one, other, ranks) for other, ranks in parts.items())


def partition(pairs: Iterable[tuple[T, IdSet]]) -> list[tuple[list[T], IdSet]]:
    """Split sets that may overlap into parts, each with the values of all the sets that have it.

    The parts are sorted by their first rank. The cost depends on the number of ranges, not of
    ranks.
    """
    values: list[T] = []
    toggles: dict[int, list[int]] = {}
    for place, (value, ranks) in enumerate(pairs):
        values.append(value)
        for first, last in ranks.ranges():
            toggles.setdefault(first, []).append(place)
            toggles.setdefault(last + 1, []).append(place)
    spans: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    inside: set[int] = set()
    for start, stop in pairwise(sorted(toggles)):
        inside.symmetric_difference_update(toggles[start])
        if inside:
            spans.setdefault(tuple(sorted(inside)), []).append((start, stop - 1))
    return [
        ([values[place] for place in places], IdSet.from_ranges(ranges))
        for places, ranges in spans.items()
    ]
