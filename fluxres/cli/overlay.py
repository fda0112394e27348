"""Draw the tree of brokers as it is now, with each rank's health."""

from collections.abc import Iterator

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import brokers
from fluxres.cli.output import print_json
from fluxres.client import Client
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes

EXAMPLE = "fluxres overlay status"


def configure(parser: Parser) -> None:
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        nodes, status = brokers(client), client.rpc("overlay.status", rank=0)
    online, torpid = IdSet.parse(status["online"]), IdSet.parse(status["torpid"])
    offline = nodes.ranks - online
    if args.json:
        print_json(status | {"offline": str(offline)})
        return
    children = {int(rank): IdSet.parse(ranks) for rank, ranks in status["children"].items()}
    print(_label(nodes, IdSet([0]), "online"))
    for line in _branches(nodes, children, torpid):
        print(line)
    unplaced = online - IdSet.union_of([IdSet([0]), *children.values()])
    for ranks, health in [(unplaced, "torpid, not reachable"), (offline, "offline")]:
        if ranks:
            print(_label(nodes, ranks, health))


def _label(nodes: Nodes, ranks: IdSet, health: str) -> str:
    return f"{ranks} {nodes.hosts_of(ranks).unique()}: {health}"


def _branches(nodes: Nodes, children: dict[int, IdSet], torpid: IdSet) -> Iterator[str]:
    """The lines of the tree.

    A rank with children has its own, and alike sibling leaves share one.
    """
    routers = IdSet(children)

    def below(rank: int, indent: str) -> list[tuple[IdSet, str, bool]]:
        ranks = children.get(rank, EMPTY)
        leaves = ranks - routers
        groups = [*(IdSet([r]) for r in ranks & routers), leaves - torpid, leaves & torpid]
        groups = sorted(filter(None, groups), key=lambda group: -group.first)
        return [(group, indent, place == 0) for place, group in enumerate(groups)]

    stack = below(0, "")
    while stack:
        ranks, indent, is_last = stack.pop()
        health = "torpid" if ranks <= torpid else "online"
        yield f"{indent}{'└─' if is_last else '├─'} {_label(nodes, ranks, health)}"
        stack += below(ranks.first, indent + ("   " if is_last else "│  "))
