"""Maps from a value to the ranks that have it, so that equal ranks cost what one does."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import compress
from typing import TypeVar

from fluxres.model.idset import IdSet

K = TypeVar("K", bound=Hashable)
L = TypeVar("L", bound=Hashable)


def group(pairs: Iterable[tuple[K, IdSet]]) -> dict[K, IdSet]:
    """Join the ranks of equal values and drop empty ones. The result is in order of first rank."""
    parts: dict[K, list[IdSet]] = {}
    for value, ranks in pairs:
        if ranks:
            parts.setdefault(value, []).append(ranks)
    joined = ((k, v[0] if len(v) == 1 else IdSet.union_of(v)) for k, v in parts.items())
    return dict(sorted(joined, key=lambda item: item[1].first))


def restrict(values: Mapping[K, IdSet], ranks: IdSet) -> Iterator[tuple[K, IdSet]]:
    met = compress(values.items(), ranks.meets(values.values()))
    return ((value, held & ranks) for value, held in met)


def lookup(values: Mapping[K, IdSet], rank: int) -> K | None:
    return next((value for value, ranks in values.items() if rank in ranks), None)


def cross(
    left: Mapping[K, IdSet], right: Mapping[L, IdSet]
) -> Iterator[tuple[K | None, L | None, IdSet]]:
    """Split the ranks of two maps into parts on which both are constant; None where one is silent.

    Within each map the ranks must not overlap.
    """
    in_left, in_right = IdSet.union_of(left.values()), IdSet.union_of(right.values())
    both = in_left & in_right
    yield from ((one, None, ranks) for one, ranks in restrict(left, in_left - both))
    yield from ((None, other, ranks) for other, ranks in restrict(right, in_right - both))
    if len(left) * len(right) <= len(both):
        for one, shared in restrict(left, both):
            yield from ((one, other, ranks) for other, ranks in restrict(right, shared))
        return
    # So many values that a pass over the ranks is cheaper than one over the pairs.
    other_of = {rank: other for other, ranks in restrict(right, both) for rank in ranks}
    for one, shared in restrict(left, both):
        parts: dict[L, list[int]] = {}
        for rank in shared:
            parts.setdefault(other_of[rank], []).append(rank)
        yield from ((one, other, IdSet(ids)) for other, ids in parts.items())
