"""Packing above the node: which ranks share a chassis, a rack, or any level that contains them."""

from typing import TYPE_CHECKING, NamedTuple

from fluxres.model.nodes import Nodes
from fluxres.sched import bits
from fluxres.sched.bits import Bits

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


class _Group(NamedTuple):
    """Kept as the few bytes that it spans, so that counting in it is quick."""

    span: slice
    inside: Bits

    @classmethod
    def of(cls, ranks: list[int]) -> "_Group":
        start = min(ranks) // 8
        inside = bits.from_ids(rank - 8 * start for rank in ranks)
        return cls(slice(start, max(ranks) // 8 + 1), inside)

    @property
    def ranks(self) -> Bits:
        return self.inside << 8 * int(self.span.start)


class Racks:
    def __init__(self, graph: "Graph | None", nodes: Nodes) -> None:
        paths = _paths(graph, nodes) if graph else {}
        self._size_bytes = nodes.ranks.last // 8 + 1 if paths else 0
        self._levels: list[list[_Group]] = []  # Narrowest first. Each has every rank.
        for depth in range(max(map(len, paths), default=0), 0, -1):
            groups: dict[tuple[str, ...], list[int]] = {}
            for path, ranks in paths.items():
                groups.setdefault(path[:depth], []).extend(ranks)
            if len(groups) > 1:
                self._levels.append([_Group.of(ranks) for ranks in groups.values()])

    def gather(self, ranks: Bits, count: int) -> Bits:
        """`count` of `ranks`, from the narrowest level at which one group has that many."""
        if count == 1:
            return bits.head(ranks, 1)
        below = None
        for level in self._levels:
            counts = self._counts(ranks, level)
            if fewest := min((n for n in counts if n >= count), default=0):
                ranks &= level[counts.index(fewest)].ranks
                break
            below = level
        return self._fullest_first(ranks, count, below) if below else bits.head(ranks, count)

    def _fullest_first(self, ranks: Bits, count: int, level: list[_Group]) -> Bits:
        """No group of this level has `count`: take whole ones until one holds the rest."""
        counts, chosen = self._counts(ranks, level), 0
        for at in sorted(range(len(level)), key=counts.__getitem__, reverse=True):
            if counts[at] >= count:
                break
            chosen |= ranks & level[at].ranks
            count -= counts[at]
        return chosen | self.gather(ranks ^ chosen, count)

    def _counts(self, ranks: Bits, level: list[_Group]) -> list[int]:
        data, read = ranks.to_bytes(self._size_bytes, "little"), int.from_bytes
        return [(read(data[span], "little") & inside).bit_count() for span, inside in level]


def _paths(graph: "Graph", nodes: Nodes) -> dict[tuple[str, ...], list[int]]:
    """The ranks under each containment path. Hosts that the graph lacks have the empty one."""
    paths: dict[tuple[str, ...], list[int]] = {}
    for rank, identity in nodes.identities():
        placement = graph.placement_of.get(identity)
        path = dict(placement.vertex.paths).get("containment", "") if placement else ""
        paths.setdefault(tuple(path.split("/")[1:-1]), []).append(rank)
    return paths
