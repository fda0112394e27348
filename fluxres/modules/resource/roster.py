"""Which targets the instance has: the configured ones, as joins, removals and reloads left them.

A rank is never given to another target while the instance runs, so a removed one keeps its place.
"""

import hashlib
import json
from typing import TYPE_CHECKING, Any, NamedTuple

from fluxres.model import rankmap
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r, encode_r
from fluxres.model.setops import mover, renumber
from fluxres.model.shape import Shape
from fluxres.model.sources import Source, known_ranks, overlay, with_new_targets

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


class Roster(NamedTuple):
    configured: ResourceSet
    given: ResourceSet  # Every target. Those that no source gives cores have none here.
    sources: tuple[Source, ...] = ()
    graph: "Graph | None" = None
    brokers: int = 0  # The ranks below this may have a broker.
    removed: IdSet = EMPTY
    banned: IdSet = EMPTY  # Those of `removed` that an admin named, and no reload only left out.
    reloaded_from: str = ""

    @property
    def described(self) -> IdSet:
        """The ranks that need no probe."""
        return known_ranks(self.given) - self.removed

    def with_hosts(self, hosts: Hostlist) -> "Roster":
        """More targets, on the next ranks, of which nothing is known yet."""
        nodes = Nodes.numbered(Hostlist.join([self.given.hosts, hosts]))
        shapes = rankmap.group(
            [*self.given.shapes.items(), (Shape(), nodes.ranks - self.given.ranks)]
        )
        return self._replace(given=self.given._replace(nodes=nodes, shapes=shapes))

    def reloaded(self, resources: ResourceSet, graph: "Graph | None", origin: str) -> "Roster":
        nodes = Nodes.numbered(with_new_targets(self.given.hosts, resources.hosts))
        moved = renumber(resources, nodes)
        given = overlay(ResourceSet(nodes, {Shape(): nodes.ranks}), moved)
        return self._replace(
            given=given._replace(starttime=self.given.starttime, expiration=self.given.expiration),
            sources=(Source("R", origin, moved),),
            graph=graph,
            removed=nodes.ranks - moved.ranks,
            banned=self.banned - moved.ranks,
            reloaded_from=origin,
        )

    def pack(self) -> dict[str, Any]:
        """This is stored: a change to it is a new store format."""
        packed: dict[str, Any] = {
            "configured": self.configured.nnodes,
            "brokers": self.brokers,
            "removed": str(self.removed),
            "banned": str(self.banned),
        }
        if self.reloaded_from:
            over = {"origin": self.reloaded_from, "over": _fingerprint(self.configured)}
            content = {"R": encode_r(self.given), "graph": self.graph and self.graph.to_json()}
            packed["reload"] = json.dumps(over | content)
        return packed

    def restored(self, packed: dict[str, Any], old: Nodes, *, keep_joined: bool) -> "Roster":
        """This configured roster, with what an earlier run, whose targets were `old`, changed."""
        roster, removed = self, IdSet.parse(packed["removed"])
        reload = json.loads(packed.get("reload", "null"))
        if reload and reload["over"] == _fingerprint(self.configured):
            from fluxres.model.graph import Graph

            graph = Graph.from_json(reload["graph"]) if reload["graph"] else None
            roster = self.reloaded(decode_r(reload["R"]), graph, reload["origin"])
        else:
            if keep_joined:
                first = IdSet.below(packed["configured"])
                added = old.hosts_of(IdSet.below(packed["brokers"]) - first)
                same = old.hosts_of(first) == self.given.hosts
                roster = self.with_hosts(added if same else added.without(self.given.hosts))
            if reload:  # The new configuration overrules the reload, and what it left out.
                removed &= IdSet.parse(packed["banned"])
        move = mover(old, roster.given.nodes)
        brokers = move(IdSet.below(packed["brokers"])) if keep_joined else EMPTY
        return roster._replace(
            brokers=max(self.brokers, brokers.last + 1 if brokers else 0),
            removed=self.removed | move(removed),
            banned=move(IdSet.parse(packed["banned"])),
        )


def _fingerprint(resources: ResourceSet) -> str:
    return hashlib.sha256(json.dumps(encode_r(resources), sort_keys=True).encode()).hexdigest()
