"""Packs a job's ranks into one chassis, one rack, or the narrowest level that has enough."""

from collections.abc import Iterable
from operator import and_
from typing import TYPE_CHECKING

from fluxres.model.nodes import Nodes
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


class _Level:
    """The groups of ranks at one level of the graph, such as all racks.

    Each group is also kept as the few bytes of the bitset that it spans, which makes counting
    quick.
    """

    def __init__(self, groups: Iterable[list[int]], size_bytes: int) -> None:
        self.groups = [bitset.from_ids(ranks) for ranks in groups]
        self._size_bytes = size_bytes
        self._spans = [slice(bitset.first(g) // 8, (g.bit_length() + 7) // 8) for g in self.groups]
        self._masks = [
            int.from_bytes(group.to_bytes(size_bytes, "little")[span])
            for group, span in zip(self.groups, self._spans, strict=True)
        ]

    def counts(self, ranks: Bitset) -> list[int]:
        """How many of `ranks` each group has."""
        pieces = map(ranks.to_bytes(self._size_bytes, "little").__getitem__, self._spans)
        return list(map(int.bit_count, map(and_, map(int.from_bytes, pieces), self._masks)))


class Racks:
    def __init__(self, graph: "Graph | None", nodes: Nodes) -> None:
        paths = _paths(graph, nodes) if graph else {}
        self._levels: list[_Level] = []  # Narrowest first. Each level covers every rank.
        for depth in range(max(map(len, paths), default=0), 0, -1):
            groups: dict[tuple[str, ...], list[int]] = {}
            for path, ranks in paths.items():
                groups.setdefault(path[:depth], []).extend(ranks)
            if len(groups) > 1:
                self._levels.append(_Level(groups.values(), nodes.ranks.last // 8 + 1))

    def pack(self, ranks: Bitset, count: int) -> Bitset:
        """Choose `count` of `ranks`, at the narrowest level where one group has that many."""
        if count == 1:
            return bitset.lowest(ranks, 1)
        below = None
        for level in self._levels:
            counts = level.counts(ranks)
            if fewest := min((n for n in set(counts) if n >= count), default=0):
                ranks &= level.groups[counts.index(fewest)]
                break
            below = level
        return self._largest_first(ranks, count, below) if below else bitset.lowest(ranks, count)

    def _largest_first(self, ranks: Bitset, count: int, level: _Level) -> Bitset:
        """Take whole groups, largest first, until one group holds the rest.

        This is for a level at which no group has `count` ranks.
        """
        counts, chosen = level.counts(ranks), 0
        for at in sorted(range(len(counts)), key=counts.__getitem__, reverse=True):
            if counts[at] >= count:
                break
            chosen |= ranks & level.groups[at]
            count -= counts[at]
        return chosen | self.pack(ranks ^ chosen, count)


def _paths(graph: "Graph", nodes: Nodes) -> dict[tuple[str, ...], list[int]]:
    """The ranks under each containment path. A host that the graph lacks has the empty path."""
    paths: dict[tuple[str, ...], list[int]] = {}
    for rank, identity in nodes.identities():
        placement = graph.placement_of.get(identity)
        path = dict(placement.vertex.paths).get("containment", "") if placement else ""
        paths.setdefault(tuple(path.split("/")[1:-1]), []).append(rank)
    return paths
