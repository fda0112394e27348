"""The resource set: one immutable value, whether it came from a config, R, JGF or hwloc."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from fluxres.model import rankmap
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.shape import Shape

_NOTHING: Mapping[Any, IdSet] = MappingProxyType({})


class ResourceSet(NamedTuple):
    """Ranks, their hosts, and maps from each value to the ranks that have it.

    Every rank has exactly one shape and at most one memory size. No map holds an empty idset.
    """

    nodes: Nodes = Nodes()
    shapes: Mapping[Shape, IdSet] = _NOTHING
    memory: Mapping[int, IdSet] = _NOTHING  # Bytes.
    properties: Mapping[str, IdSet] = _NOTHING
    starttime: float = 0.0
    expiration: float = 0.0
    nslots: int = 0
    scheduling: Mapping[str, Any] | None = None  # R's key of that name, passed on unread.

    @property
    def ranks(self) -> IdSet:
        return self.nodes.ranks

    @property
    def hosts(self) -> Hostlist:
        return self.nodes.hosts

    @property
    def nnodes(self) -> int:
        return len(self.ranks)

    @property
    def ncores(self) -> int:
        return sum(len(shape.cores) * len(ranks) for shape, ranks in self.shapes.items())

    @property
    def ngpus(self) -> int:
        return sum(len(shape.gpus) * len(ranks) for shape, ranks in self.shapes.items())

    @property
    def memory_bytes(self) -> int:
        """The total memory of the ranks whose memory is known."""
        return sum(size * len(ranks) for size, ranks in self.memory.items())

    def shape_of(self, rank: int) -> Shape:
        if (shape := rankmap.lookup(self.shapes, rank)) is None:
            raise KeyError(rank)
        return shape

    def memory_of(self, rank: int) -> int | None:
        return rankmap.lookup(self.memory, rank)

    def select(self, ranks: IdSet) -> "ResourceSet":
        """The part of this set that is on `ranks`."""
        if self.ranks <= ranks:
            return self
        return self._replace(
            nodes=self.nodes.select(ranks),
            shapes=rankmap.group(rankmap.restrict(self.shapes, ranks)),
            memory=rankmap.group(rankmap.restrict(self.memory, ranks)),
            properties=rankmap.group(rankmap.restrict(self.properties, ranks)),
            nslots=0,
        )

    def split(self, groups: Iterable[IdSet]) -> list["ResourceSet"]:
        """Do `select` for many groups of ranks in one pass. The groups must not overlap."""
        places = dict(enumerate(groups))

        def shares(values: Mapping[Any, IdSet]) -> list[dict[Any, IdSet]]:
            pairs: list[list[tuple[Any, IdSet]]] = [[] for _ in places]
            for value, place, ranks in rankmap.cross(values, places):
                if value is not None and place is not None:
                    pairs[place].append((value, ranks))
            return list(map(rankmap.group, pairs))

        fields = shares(self.shapes), shares(self.memory), shares(self.ranks_by_properties())
        return [
            self._replace(
                nodes=self.nodes.select(ranks),
                shapes=shapes,
                memory=memory,
                properties=rankmap.group((n, r) for names, r in named.items() for n in names),
                nslots=self.nslots if self.ranks <= ranks else 0,
            )
            for ranks, shapes, memory, named in zip(places.values(), *fields, strict=True)
        ]

    def updated(self, newer: "ResourceSet") -> "ResourceSet":
        """Add or replace the ranks of `newer`, and take over its start time and expiration."""
        parts = (self.select(self.ranks - newer.ranks), newer)
        return newer._replace(
            nodes=Nodes.union_of(part.nodes for part in parts),
            shapes=rankmap.group(item for part in parts for item in part.shapes.items()),
            memory=rankmap.group(item for part in parts for item in part.memory.items()),
            properties=rankmap.group(item for part in parts for item in part.properties.items()),
        )

    def differences_from(self, other: "ResourceSet") -> IdSet:
        """The ranks of this set that `other` lacks, or describes otherwise."""
        shapes = rankmap.cross(self.shapes, other.shapes)
        memory = rankmap.cross(self.memory, other.memory)
        differing = [ranks for ours, theirs, ranks in (*shapes, *memory) if ours != theirs]
        differing += [
            self.properties.get(name, EMPTY) ^ other.properties.get(name, EMPTY)
            for name in {*self.properties, *other.properties}
        ]
        return IdSet.union_of(differing) & self.ranks

    def ranks_by_ids(self) -> dict[tuple[IdSet, IdSet], IdSet]:
        """Group the ranks by their cores and GPUs, whatever their layout."""
        return rankmap.group(((s.cores, s.gpus), ranks) for s, ranks in self.shapes.items())

    def ranks_by_properties(self) -> dict[tuple[str, ...], IdSet]:
        """Ranks grouped by the sorted names of all their properties."""
        groups = [
            (tuple(sorted(names)), r) for names, r in rankmap.partition(self.properties.items())
        ]
        return rankmap.group([*groups, ((), self.ranks - IdSet.union_of(r for _, r in groups))])

    def __str__(self) -> str:
        """Flux's short form, such as rank[0-3]/core[0-47],gpu[0-7]."""
        groups = []
        for (cores, gpus), ranks in self.ranks_by_ids().items():
            children = [ids.labelled(name) for name, ids in (("core", cores), ("gpu", gpus)) if ids]
            groups.append(f"{ranks.labelled('rank')}/{','.join(children)}")
        return " ".join(groups)
