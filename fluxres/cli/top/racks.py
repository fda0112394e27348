"""Which rack each node stands in."""

from collections import Counter

from fluxres.cli.top.board import Rack
from fluxres.model.graph.values import CONTAINMENT, Graph, natural_order
from fluxres.model.graph.walk import Walk
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

_NO_RACK = "(no rack)"


def racks_of(graph: Graph | None, nodes: Nodes) -> tuple[Rack, ...]:
    """A node that is in no rack goes by whatever holds it, such as a chassis."""
    if graph is None:
        return ()
    racks = {dict(v.paths).get(CONTAINMENT) for v in graph.vertices if v.type == "rack"}
    members: dict[str, list[int]] = {}
    for target in Walk(graph).targets(nodes, nodes.ranks):
        holder = dict(target.placement.vertex.paths).get(CONTAINMENT, "").rpartition("/")[0]
        above = holder
        while above and above not in racks:
            above = above.rpartition("/")[0]
        members.setdefault(above or (holder if holder.count("/") > 1 else ""), []).append(
            target.rank
        )
    if not any(members):
        return ()
    uses = Counter(path.rpartition("/")[2] for path in members)

    def name(path: str) -> str:
        last = path.rpartition("/")[2]
        return (last or _NO_RACK) if uses[last] == 1 else path.split("/", 2)[-1]

    paths = sorted(members, key=lambda path: (not path, natural_order(path)))
    return tuple(Rack(name(path), IdSet(members[path])) for path in paths)
