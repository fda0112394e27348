"""Splits ranks by sets that may overlap, at a cost that follows their ranges."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TypeVar

from fluxres.model.idset import IdSet

T = TypeVar("T")


def partition(pairs: Iterable[tuple[T, IdSet]]) -> list[tuple[list[T], IdSet]]:
    """Each group of ranks that the same pairs have, with their values. In order of first rank."""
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
