"""Which nodes the instance has: the configured ones, as joins, removals and reloads left them.

A rank is never given to another node while the instance runs, so a removed node keeps its place.
"""

import hashlib
import json
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from fluxres.model import rankmap
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.model.setops import renumber
from fluxres.model.shape import Shape
from fluxres.model.sources import Source, known_ranks, overlay, with_new_targets

if TYPE_CHECKING:  # Only an instance that has a graph pays for this import.
    from fluxres.model.graph import Graph

CONFIG = "the reloaded configuration"  # The origin of a reload that `config reload` made.


class Reload(Struct, frozen=True):
    """Resources that have replaced the configured ones."""

    origin: str  # The file that they came from.
    over: str  # The fingerprint of the configured ones. A change to those ends the reload.
    has_own_graph: bool  # Whether the graph is from that file too, and not the config's.
    document: str  # JSON, with the keys `R` and `graph`.


class Targets(Struct, frozen=True, omit_defaults=True):
    """How the nodes differ from the configured ones. This follows from events, and is stored."""

    configured: IdSet = EMPTY  # The ranks that the config had at the start of the run.
    brokers: int = 0  # The ranks below this may have a broker.
    removed: IdSet = EMPTY
    banned: IdSet = EMPTY  # The removed ranks that an admin named. A reload left out the others.
    banned_absent: Hostlist = Hostlist()  # Hosts that an admin removed, and that have no rank now.
    reload: Reload | None = None


class Inventory(NamedTuple):
    """The nodes, and what this run's sources say about them. After a replay they say nothing."""

    given: ResourceSet = ResourceSet()  # Every node. One that no source describes has no cores.
    targets: Targets = Targets()
    sources: tuple[Source, ...] = ()
    graph: "Graph | None" = None
    configured: ResourceSet = ResourceSet()  # What the config gave at the start of the run.

    @property
    def nodes(self) -> Nodes:
        return self.given.nodes

    @property
    def removed(self) -> IdSet:
        return self.targets.removed

    @property
    def described(self) -> ResourceSet:
        """The nodes that need no probe."""
        return self.given.select(known_ranks(self.given) - self.removed)

    @property
    def fingerprint(self) -> str:
        """Of the resources that the config gave when it was last read."""
        return self.targets.reload.over if self.targets.reload else fingerprint_of(self.configured)

    @property
    def has_own_graph(self) -> bool:
        return bool(self.targets.reload and self.targets.reload.has_own_graph)

    def with_targets(self, **fields: object) -> "Inventory":
        return self._replace(targets=replace(self.targets, **fields))

    def extended(self, nodes: Nodes) -> "Inventory":
        """`nodes` has these nodes, and more of which nothing is known yet."""
        added = Shape(), nodes.ranks - self.given.ranks
        shapes = rankmap.group([*self.given.shapes.items(), added])
        return self._replace(given=self.given._replace(nodes=nodes, shapes=shapes))

    def without(self, ranks: IdSet, *, by_admin: bool) -> "Inventory":
        banned = self.targets.banned | ranks if by_admin else self.targets.banned
        return self.with_targets(removed=self.removed | ranks, banned=banned)

    def with_back(self, ranks: IdSet, hosts: Hostlist) -> "Inventory":
        """These ranks are not removed any more, and nor are these hosts that have no rank."""
        return self.with_targets(
            removed=self.removed - ranks,
            banned=self.targets.banned - ranks,
            banned_absent=self.targets.banned_absent.without(hosts),
        )

    def with_bans(self, hosts: Hostlist) -> "Inventory":
        """An admin removed these hosts. Those that have a rank now are removed again."""
        inventory = self.without(self.nodes.ranks_of(hosts), by_admin=True)
        return inventory.with_targets(banned_absent=hosts.without(self.given.hosts))

    def replaced(self, resources: ResourceSet, graph: "Graph | None", origin: str) -> "Inventory":
        """These resources in place of the present ones. Hosts keep their ranks."""
        nodes = Nodes.numbered(with_new_targets(self.given.hosts, resources.hosts))
        moved = renumber(resources, nodes)
        # A host that is left out keeps its description, so that it can be restored.
        left_out = self.given.select(self.given.ranks - moved.ranks)._replace(scheduling=None)
        given = overlay(overlay(undescribed(nodes), moved), left_out)
        given = given._replace(starttime=self.given.starttime, expiration=self.given.expiration)
        inventory = self._replace(given=given, sources=(Source("R", origin, moved),), graph=graph)
        return inventory.with_targets(removed=nodes.ranks).with_back(moved.ranks, moved.hosts)

    def as_reload(self, origin: str, over: str, *, has_own_graph: bool) -> "Inventory":
        """Put the resources and the graph into `targets`, so that a restart finds them."""
        document = {"R": encode_r(self.given), "graph": self.graph and self.graph.to_json()}
        return self.with_targets(reload=Reload(origin, over, has_own_graph, json.dumps(document)))


def undescribed(nodes: Nodes) -> ResourceSet:
    """These nodes, with no cores."""
    return ResourceSet(nodes, rankmap.group([(Shape(), nodes.ranks)]))


def fingerprint_of(resources: ResourceSet) -> str:
    return hashlib.sha256(json.dumps(encode_r(resources), sort_keys=True).encode()).hexdigest()
