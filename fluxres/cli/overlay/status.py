"""Draw the tree of brokers as it is now, with each rank's health.

A rank is online, torpid (silent for a while) or offline. The tree as a whole is full, partial if
ranks are offline, or degraded if any is torpid or has left without a goodbye.
"""

import errno
import time
from collections.abc import Iterator

from fluxres.cli.arguments import Args, Parser, duration, one_of, whole_number
from fluxres.cli.instance import brokers, rank_of
from fluxres.cli.output import in_color, paint, print_json
from fluxres.client import Client
from fluxres.model.duration import format_duration
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.wire.message import Json

EXAMPLE = "fluxres overlay status\nfluxres overlay status --wait full --timeout 1m --summary"

_STATES = ("full", "partial", "degraded")


def configure(parser: Parser) -> None:
    parser.add("-r --rank TARGET", "draw the subtree of this rank or host (default: 0)")
    parser.add_flag("--summary", help="print only the state of the whole tree")
    parser.add_flag("--down", help="leave out the parts in which all is well")
    parser.add("-w --wait STATE", "first wait for full, partial or degraded", type=one_of(_STATES))
    parser.add("-t --timeout TIME", "give up after this long (default: never)", type=duration)
    parser.add(
        "-H --highlight TARGETS",
        "mark these ranks or hosts, and their ancestors",
        action="append",
        default=[],
    )
    parser.add(
        "-v --verbose LEVEL",
        "1 says when the tree last changed; 2 also how long it took to answer",
        nargs="?",
        const=1,
        default=0,
        type=whole_number(0, 2),
    )
    parser.add_flag("--no-pretty", help="draw no lines, and do not indent")
    parser.add_flag("--no-ghost", help="leave out the ranks behind a broker that is gone")
    parser.add_color()
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        nodes, root = brokers(client), rank_of(client, args.rank) or 0
        marked = IdSet.union_of(map(nodes.resolve, args.highlight))
        health = _health(client, root, args) if args.wait or args.summary or args.verbose else {}
        began = time.monotonic()
        status = client.rpc("overlay.status", rank=root, timeout_s=args.timeout or None)
    note = f" for {format_duration(health['duration'])}" if args.verbose else ""
    if args.verbose > 1:
        note += f" ({(time.monotonic() - began) * 1000:.3f} ms)"
    offline = nodes.ranks - IdSet.parse(status["online"]) if root == 0 else EMPTY
    if args.json:
        print_json(
            {"status": health["status"]} if args.summary else status | {"offline": str(offline)}
        )
    elif args.summary:
        print(health["status"] + note)
    else:
        for line in _Drawing(nodes, status, marked, args).lines(root, offline):
            print(line)
        if note:
            print(f"the tree has been {health['status']}{note}")


def _health(client: Client, root: int, args: Args) -> Json:
    deadline = time.monotonic() + args.timeout if args.timeout else None
    with client.stream("overlay.health", rank=root) as states:
        try:
            while health := states.next(deadline and deadline - time.monotonic()):
                if args.wait in (None, health["status"]):
                    return health
        except TimeoutError:
            text = f"the tree was not {args.wait or 'heard of'} within {args.timeout:g} s"
            raise OSError(errno.ETIMEDOUT, text) from None
    raise OSError(errno.ENODATA, "the instance has shut down")


class _Drawing:
    """A rank with children has a line of its own. Leaves that are alike share one."""

    def __init__(self, nodes: Nodes, status: Json, marked: IdSet, args: Args) -> None:
        self._nodes, self._args, self._color = nodes, args, in_color(args.color)
        self._online, self._torpid = IdSet.parse(status["online"]), IdSet.parse(status["torpid"])
        self._children = {int(r): IdSet.parse(ranks) for r, ranks in status["children"].items()}
        self._marked = self._with_ancestors(marked)
        self._shown = self._with_ancestors(self._torpid) if args.down else self._online

    def _with_ancestors(self, ranks: IdSet) -> IdSet:
        while parents := IdSet(r for r, below in self._children.items() if below & ranks) - ranks:
            ranks |= parents
        return ranks

    def lines(self, root: int, offline: IdSet) -> Iterator[str]:
        if root in self._shown:
            yield self._label(IdSet([root]), "online")
        stack = self._below(root, "")
        while stack:
            ranks, indent, is_last = stack.pop()
            label = self._label(ranks, "torpid" if ranks <= self._torpid else "online")
            yield label if self._args.no_pretty else f"{indent}{'└─' if is_last else '├─'} {label}"
            stack += self._below(ranks.first, indent + ("   " if is_last else "│  "))
        ghosts = self._online - IdSet.union_of([IdSet([root]), *self._children.values()])
        if ghosts and not self._args.no_ghost:
            yield self._label(ghosts, "torpid, not reachable")
        yield from (self._label(part, "offline") for part in _parts(offline, self._marked))

    def _below(self, rank: int, indent: str) -> list[tuple[IdSet, str, bool]]:
        """The lines under a rank, the last one first."""
        ranks = self._children.get(rank, EMPTY) & self._shown
        routers = IdSet(child for child in ranks if child in self._children)
        groups = [IdSet([router]) for router in routers]
        for leaves in _parts(ranks - routers, self._torpid):
            groups += _parts(leaves, self._marked)
        groups.sort(key=lambda group: -group.first)
        return [(group, indent, place == 0) for place, group in enumerate(groups)]

    def _label(self, ranks: IdSet, health: str) -> str:
        name = f"{ranks} {self._nodes.hosts_of(ranks).unique()}"
        if ranks <= self._marked:
            name = paint(name, "blue", True) if self._color else f"<<{name}>>"
        color = {"online": "", "offline": "red"}.get(health, "yellow")
        return f"{name}: {paint(health, color, self._color)}"


def _parts(ranks: IdSet, others: IdSet) -> list[IdSet]:
    return [part for part in (ranks - others, ranks & others) if part]
