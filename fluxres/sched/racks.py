"""Packing above the node: which ranks share a chassis, a rack, or any level that contains them."""

from collections.abc import Iterable
from operator import and_
from typing import TYPE_CHECKING

from fluxres.model.nodes import Nodes
from fluxres.sched import bits
from fluxres.sched.bits import Bits

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


class _Level:
    """Groups of ranks. Each is also kept as the few bytes that it spans, for quick counting."""

    def __init__(self, groups: Iterable[list[int]], size_bytes: int) -> None:
        self.groups = [bits.from_ids(ranks) for ranks in groups]
        self._size_bytes = size_bytes
        self._spans = [slice(bits.first(g) // 8, (g.bit_length() + 7) // 8) for g in self.groups]
        self._masks = [
            int.from_bytes(group.to_bytes(size_bytes, "little")[span])
            for group, span in zip(self.groups, self._spans, strict=True)
        ]

    def counts(self, ranks: Bits) -> list[int]:
        """How many of `ranks` each group has."""
        pieces = map(ranks.to_bytes(self._size_bytes, "little").__getitem__, self._spans)
        return list(map(int.bit_count, map(and_, map(int.from_bytes, pieces), self._masks)))


class Racks:
    def __init__(self, graph: "Graph | None", nodes: Nodes) -> None:
        paths = _paths(graph, nodes) if graph else {}
        self._levels: list[_Level] = []  # Narrowest first. Each has every rank.
        for depth in range(max(map(len, paths), default=0), 0, -1):
            groups: dict[tuple[str, ...], list[int]] = {}
            for path, ranks in paths.items():
                groups.setdefault(path[:depth], []).extend(ranks)
            if len(groups) > 1:
                self._levels.append(_Level(groups.values(), nodes.ranks.last // 8 + 1))

    def gather(self, ranks: Bits, count: int) -> Bits:
        """`count` of `ranks`, from the narrowest level at which one group has that many."""
        if count == 1:
            return bits.head(ranks, 1)
        below = None
        for level in self._levels:
            counts = level.counts(ranks)
            if fewest := min((n for n in set(counts) if n >= count), default=0):
                ranks &= level.groups[counts.index(fewest)]
                break
            below = level
        return self._largest_first(ranks, count, below) if below else bits.head(ranks, count)

    def _largest_first(self, ranks: Bits, count: int, level: _Level) -> Bits:
        """No group of this level has `count`: take whole ones until one holds the rest."""
        counts, chosen = level.counts(ranks), 0
        for at in sorted(range(len(counts)), key=counts.__getitem__, reverse=True):
            if counts[at] >= count:
                break
            chosen |= ranks & level.groups[at]
            count -= counts[at]
        return chosen | self.gather(ranks ^ chosen, count)


def _paths(graph: "Graph", nodes: Nodes) -> dict[tuple[str, ...], list[int]]:
    """The ranks under each containment path. Hosts that the graph lacks have the empty one."""
    paths: dict[tuple[str, ...], list[int]] = {}
    for rank, identity in nodes.identities():
        placement = graph.placement_of.get(identity)
        path = dict(placement.vertex.paths).get("containment", "") if placement else ""
        paths.setdefault(tuple(path.split("/")[1:-1]), []).append(rank)
    return paths
