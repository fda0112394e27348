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
from fluxres.model.sources import Merged, Source, known_ranks, overlay, with_new_targets

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


_CONFIG = "the reloaded configuration"


class Roster(NamedTuple):
    configured: ResourceSet
    given: ResourceSet  # Every target. Those that no source gives cores have none here.
    sources: tuple[Source, ...] = ()
    graph: "Graph | None" = None
    brokers: int = 0  # The ranks below this may have a broker.
    removed: IdSet = EMPTY
    banned: IdSet = EMPTY  # Those of `removed` that an admin named, and no reload only left out.
    banned_absent: Hostlist = Hostlist()  # Hosts that an admin removed, and that have no rank now.
    reloaded_from: str = ""
    has_own_graph: bool = False  # Whether `graph` is from a reloaded file, and not the config's.
    reread: str = ""  # The fingerprint of what the config gives, once that has been read again.
    is_shut_down: bool = False  # Set as the whole instance stops, when no broker stays behind.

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
        # A host that is left out keeps its description, so that it can be restored.
        left_out = self.given.select(self.given.ranks - moved.ranks)._replace(scheduling=None)
        given = overlay(overlay(ResourceSet(nodes, {Shape(): nodes.ranks}), moved), left_out)
        return self._replace(
            given=given._replace(starttime=self.given.starttime, expiration=self.given.expiration),
            sources=(Source("R", origin, moved),),
            graph=graph,
            removed=nodes.ranks - moved.ranks,
            banned=self.banned - moved.ranks,
            banned_absent=self.banned_absent.without(moved.hosts),
            reloaded_from=origin,
        )

    def reconfigured(
        self, merged: Merged, graph: "Graph | None", named_before: Nodes, named: Nodes
    ) -> "Roster":
        """After the config was read again. Of the targets, it removes only those that it named."""
        fingerprint = _fingerprint(merged.given)
        is_same = fingerprint == (self.reread or _fingerprint(self.configured))
        if is_same and (self.has_own_graph or _packed(graph) == _packed(self.graph)):
            return self
        if is_same and self.reloaded_from not in ("", _CONFIG):  # That file gave no racks.
            return self._replace(graph=graph)
        roster = self.reloaded(merged.given.select(named.ranks), graph, _CONFIG)
        nodes = roster.given.nodes
        dropped = roster.removed & (self.removed | mover(named_before, nodes)(named_before.ranks))
        sources = (s._replace(resources=renumber(s.resources, nodes)) for s in merged.sources)
        roster = roster._replace(
            sources=tuple(sources),
            removed=dropped | self.banned,
            banned=self.banned,
            reread=fingerprint,
            has_own_graph=False,
        )
        return roster._with_bans(self.banned_absent)

    @property
    def unconfigured(self) -> IdSet:
        """The ranks that are removed because `config reload` found them gone from the config."""
        return self.removed - self.banned if self.reloaded_from == _CONFIG else EMPTY

    def _with_bans(self, hosts: Hostlist) -> "Roster":
        """An admin removed these hosts. Those that have a rank now are removed again."""
        ranks = self.given.nodes.ranks_of(hosts)
        return self._replace(
            removed=self.removed | ranks,
            banned=self.banned | ranks,
            banned_absent=hosts.without(self.given.hosts),
        )

    def pack(self) -> dict[str, Any]:
        """This is stored: a change to it is a new store format."""
        configured = mover(self.configured.nodes, self.given.nodes)(self.configured.ranks)
        packed: dict[str, Any] = {
            "configured": self.configured.nnodes,
            "joined": str(IdSet.below(self.brokers) - configured),
            "shut_down": self.is_shut_down,
            "brokers": self.brokers,
            "removed": str(self.removed),
            "banned": str(self.banned),
        }
        if self.banned_absent:
            packed["banned_absent"] = str(self.banned_absent)
        if self.reloaded_from:
            over = self.reread or _fingerprint(self.configured)
            content = {"R": encode_r(self.given), "graph": _packed(self.graph)}
            content["has_own_graph"] = self.has_own_graph
            packed["reload"] = json.dumps({"origin": self.reloaded_from, "over": over} | content)
        return packed

    def restored(
        self, packed: dict[str, Any], old: Nodes, *, lasting: bool, same_run: bool
    ) -> "Roster":
        """This configured roster, with what was changed while the targets were `old`.

        A new run has read the config itself, so it has no use for an earlier `config reload`.
        """
        keep_joined = lasting or same_run
        roster, removed, banned = (
            self,
            IdSet.parse(packed["removed"]),
            IdSet.parse(packed["banned"]),
        )
        reload = json.loads(packed.get("reload", "null"))
        if reload and (
            same_run
            or (reload["origin"] != _CONFIG and reload["over"] == _fingerprint(self.configured))
        ):
            from fluxres.model.graph import Graph

            graph = Graph.from_json(reload["graph"]) if reload["graph"] else None
            is_own = reload.get("has_own_graph", graph is not None and reload["origin"] != _CONFIG)
            graph = graph if is_own or same_run else self.graph
            roster = self.reloaded(decode_r(reload["R"]), graph, reload["origin"])
            roster = roster._replace(reread=reload["over"], has_own_graph=is_own)
        else:
            if keep_joined:
                first = IdSet.below(packed["configured"])
                joined = IdSet.below(packed["brokers"]) - first  # Format 2 has no key for them.
                joined = IdSet.parse(packed.get("joined", str(joined)))
                added = old.hosts_of(joined - (removed - banned))
                same = old.hosts_of(first) == self.given.hosts
                roster = self.with_hosts(added if same else added.without(self.given.hosts))
            removed = banned  # The configuration overrules a reload, and what that left out.
        move = mover(old, roster.given.nodes)
        brokers = move(IdSet.below(packed["brokers"])) if keep_joined else EMPTY
        roster = roster._replace(
            brokers=max(self.brokers, brokers.last + 1 if brokers else 0),
            removed=self.removed | move(removed),
            banned=move(banned),
        )
        gone = old.hosts_of(banned).without(roster.given.hosts)
        absent = Hostlist.parse(packed.get("banned_absent", ""))
        return roster._with_bans(Hostlist.join([absent, gone]).unique())

    def keeping_ranks(self, first: Hostlist) -> "Roster":
        """The same targets, numbered so that the hosts of `first` have the first ranks.

        A host of `first` that is no target holds its place as a removed one.
        """
        nodes = Nodes.numbered(with_new_targets(first, self.given.hosts))
        if nodes == self.given.nodes:
            return self
        move, moved = mover(self.given.nodes, nodes), renumber(self.given, nodes)
        roster = self._replace(
            given=overlay(ResourceSet(nodes, {Shape(): nodes.ranks}), moved),
            sources=tuple(s._replace(resources=renumber(s.resources, nodes)) for s in self.sources),
            brokers=(move(IdSet.below(self.brokers)) | IdSet([0])).last + 1,
            removed=move(self.removed) | (nodes.ranks - moved.ranks),
            banned=move(self.banned),
        )
        return roster._with_bans(self.banned_absent)


def _packed(graph: "Graph | None") -> object:
    return graph and graph.to_json()


def _fingerprint(resources: ResourceSet) -> str:
    return hashlib.sha256(json.dumps(encode_r(resources), sort_keys=True).encode()).hexdigest()
