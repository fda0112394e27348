"""What each rank has in all, whether jobs hold it or not. Equal ranks share one record."""

from dataclasses import dataclass
from functools import cached_property

from fluxres.model import Hostlist, IdSet, ResourceSet, Shape, rankmap
from fluxres.model.constraint import Constraint
from fluxres.model.nodes import Nodes
from fluxres.sched import bitset
from fluxres.sched.bitset import Bitset
from fluxres.sched.capacity import NO_CAPACITY, CapacityIndex
from fluxres.sched.share import NOTHING, Share, share_of

_MAX_CACHED = 4096


@dataclass(eq=False, slots=True)
class Kind:
    """Ranks with the same shape and memory."""

    shape: Shape
    whole: Share
    ranks: Bitset = 0


class Inventory:
    def __init__(self) -> None:
        self.resources = ResourceSet()
        self.capacities = CapacityIndex()
        self.kind_of: dict[int, Kind] = {}
        self.ranks_with_cores: dict[Bitset, Bitset] = {}  # By the ids of all of a rank's cores.
        self._kinds: dict[tuple[Shape, int], Kind] = {}
        self._allowed: dict[Constraint, Bitset] = {}
        self._single: dict[int, Nodes] = {}  # For placements on one rank.

    def update(self, resources: ResourceSet, changed: IdSet) -> None:
        """Take a new resource set. The ranks in `changed` were added, replaced or removed."""
        self.resources, part = resources, resources.select(changed)
        self._allowed, self._single = {}, {}
        kept = ~bitset.from_idset(changed)
        for kind in {self.kind_of.pop(rank) for rank in changed if rank in self.kind_of}:
            kind.ranks &= kept
            self.ranks_with_cores[kind.whole.cores] &= kept
        capacities = dict.fromkeys(changed, NO_CAPACITY)
        for shape, memory_bytes, ranks in rankmap.cross(part.shapes, part.memory):
            key = shape or Shape(), memory_bytes or 0
            kind = self._kinds.setdefault(key, Kind(key[0], share_of(*key)))
            kind.ranks |= bitset.from_idset(ranks)
            cores = kind.whole.cores
            self.ranks_with_cores[cores] = self.ranks_with_cores.get(cores, 0) | kind.ranks
            self.kind_of.update(dict.fromkeys(ranks, kind))
            capacities.update(dict.fromkeys(ranks, kind.whole.capacity(idle=True)))
        self.capacities.update(capacities)

    def whole(self, rank: int) -> Share:
        return kind.whole if (kind := self.kind_of.get(rank)) else NOTHING

    def meeting(self, constraint: Constraint) -> Bitset:
        if constraint not in self._allowed:
            if len(self._allowed) >= _MAX_CACHED:
                self._allowed.clear()
            self._allowed[constraint] = bitset.from_idset(constraint.ranks_in(self.resources))
        return self._allowed[constraint]

    def nodes(self, ranks: IdSet) -> Nodes:
        if len(ranks) > 1:
            return _SelectedNodes(ranks, self.resources.nodes)
        if (rank := ranks.first) not in self._single:
            self._single[rank] = _SelectedNodes(ranks, self.resources.nodes)
        return self._single[rank]


class _SelectedNodes(Nodes):
    """Finds the host names only when they are read. Most placements are tried without them."""

    def __init__(self, ranks: IdSet, among: Nodes) -> None:
        self.ranks, self._among = ranks, among

    @cached_property
    def hosts(self) -> Hostlist:  # type: ignore[override]
        return self._among.hosts_of(self.ranks)
