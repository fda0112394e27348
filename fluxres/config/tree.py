"""The shape of the tree of brokers, as `tbon.topo` names it.

Ranks get the same parents as in Flux.
"""

import re
from typing import NamedTuple

from fluxres.config.table import Config
from fluxres.model.errors import quote
from fluxres.model.idset import IdSet

_TOPO = re.compile(r"(kary|mincrit):([0-9]{1,8})|(custom|binomial|mincrit):?")
_MINCRIT_FANOUT = 1024


class Tree(NamedTuple):
    """A kind of tree, with its parameter.

    For kary, `k` is the number of each broker's children. For mincrit, it is the number of routers
    under rank 0. A `k` of 0 gives a flat tree. A custom tree is flat too, except where the `parent`
    keys of [bootstrap] say otherwise.
    """

    kind: str
    k: int | None = None

    def __str__(self) -> str:
        return self.kind if self.k is None else f"{self.kind}:{self.k}"

    def parent_of(self, rank: int, size: int) -> int:
        """The parent of any rank but 0. A parent's rank is always lower than its child's."""
        if self.kind == "binomial":
            return rank & (rank - 1)
        if self.kind == "kary" and self.k:
            return (rank - 1) // self.k
        if self.kind == "mincrit" and 0 < (routers := self._mincrit_routers(size)) < rank:
            return (rank - 1) % routers + 1
        return 0

    def _mincrit_routers(self, size: int) -> int:
        """K if it is given.

        Otherwise the fewest routers that leave no broker too many children, but never a single
        router.
        """
        if self.k is not None:
            return self.k
        if size - 1 <= _MINCRIT_FANOUT:
            return 0
        return max(2, -(-(size - 1) // (_MINCRIT_FANOUT + 1)))

    def has_children(self, rank: int, size: int) -> bool:
        if self.kind == "binomial":
            return rank % 2 == 0 and rank + 1 < size
        if self.kind == "kary" and self.k:
            return rank * self.k + 1 < size
        routers = self._mincrit_routers(size) if self.kind == "mincrit" else 0
        return size > 1 if rank == 0 else rank <= routers and rank + routers < size

    def routers(self, size: int) -> IdSet:
        return IdSet(rank for rank in range(size) if self.has_children(rank, size))

    def descendants(self, rank: int, size: int) -> list[int]:
        subtree = {rank}
        for other in range(rank + 1, size) if self.has_children(rank, size) else ():
            if self.parent_of(other, size) in subtree:
                subtree.add(other)
        return sorted(subtree - {rank})


CUSTOM = Tree("custom")
DEFAULT_TREE = Tree("kary", 32)


def tree_of(config: Config, default: Tree = DEFAULT_TREE) -> Tree:
    topo = config.get("tbon.topo", str(default)).strip().lower()
    if not (match := _TOPO.fullmatch(topo)):
        choices = '"kary:K", "binomial", "mincrit", "mincrit:K" or "custom"'
        raise config.fault("tbon.topo", f"{quote(topo)} is not served: use {choices}")
    return Tree(match[3]) if match[3] else Tree(match[1], int(match[2]))
