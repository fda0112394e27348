"""The lines that `resource status` and the list of drains print."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fluxres.cli.arguments import Args
from fluxres.cli.formatfield import Escape
from fluxres.cli.output import in_color
from fluxres.cli.resource.snapshot import Drain, Snapshot
from fluxres.cli.template import Row, Template
from fluxres.cli.users import user_of
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.wire.message import Json

_HEADINGS = {
    "state": "STATE",
    "statex": "STATE",
    "status": "STATUS",
    "up": "UP",
    "up.ascii": "UP",
    "nnodes": "NNODES",
    "ranks": "RANKS",
    "nodelist": "NODELIST",
    "reason": "REASON",
    "timestamp": "TIME",
    "user": "USER",
    "source": "SOURCE",
    "deadline": "DEADLINE",
    "until": "UNTIL",
    "color_up": "",
    "color_off": "",
}
_DRAIN_FIELDS = ("reason", "timestamp", "source", "deadline", "until")


class Line(NamedTuple):
    """Ranks that share a state and, if they are drained, a drain."""

    state: str
    online: bool
    ranks: IdSet
    drain: Drain | None = None

    def labels(self) -> dict[str, object]:
        """The fields that distinguish lines. The other fields are summed when lines merge."""
        drain = self.drain or Drain()
        return {
            "state": self.state if self.online else f"{self.state}*",
            "statex": self.state,
            "status": "online" if self.online else "offline",
            "up": "✔" if self.online else "✗",
            "up.ascii": "y" if self.online else "n",
            **{key: drain.get(key, "") for key in _DRAIN_FIELDS},
            "user": user_of(drain),
            "color_up": Escape("01;32" if self.online else "01;31"),
            "color_off": Escape("0;0"),
        }

    def to_json(self, nodes: Nodes) -> Json:
        return {
            "state": self.state,
            "online": self.online,
            "nnodes": len(self.ranks),
            "ranks": str(self.ranks),
            "nodelist": str(nodes.hosts_of(self.ranks)),
            **(self.drain or {}),
        }


def template_of(text: str, args: Args) -> Template:
    template = Template(text, _HEADINGS)
    if not in_color(args.color):
        template.drop(("color_up", "color_off"))
    return template


def drained_ranks(snapshot: Snapshot) -> IdSet:
    return IdSet.union_of(ranks for ranks, _ in snapshot.drains) & snapshot.shown


def drain_lines(snapshot: Snapshot, state: str, ranks: IdSet) -> list[Line]:
    """One line for each drain that holds some of `ranks`, in order of first rank."""
    online = snapshot.ranks("online")
    lines = [
        Line(state, is_online, part, drain)
        for is_online, side in [(True, ranks & online), (False, ranks - online)]
        for held, drain in (snapshot.drains if side else ())
        if (part := held & side)
    ]
    return sorted(lines, key=lambda line: line.ranks.first)


def merged(lines: Iterable[Line], template: Template, nodes: Nodes) -> Iterator[Row]:
    """Merge the lines that would print alike. As in Flux, merged hosts are sorted by name."""
    alike: dict[tuple[str, ...], list[Line]] = {}
    groups: dict[object, list[Line]] = {}  # A cache of `alike`, by a cheaper key.
    of_drain = [key for key in _DRAIN_FIELDS if key in template.fields]
    of_drain += ["by", "userid"] if "user" in template.fields else []
    for line in lines:
        key = line.state, line.online, line.drain and tuple(map(line.drain.get, of_drain))
        if key not in groups:
            groups[key] = alike.setdefault(template.appearance(line.labels()), [])
        groups[key].append(line)
    for group in alike.values():
        ranks = IdSet.union_of(line.ranks for line in group)
        if len(ranks) == sum(len(line.ranks) for line in group):
            hosts = nodes.hosts_of(ranks)
        else:  # Some rank is in several lines. As in Flux, it is named once for each.
            hosts = Hostlist.join(nodes.hosts_of(line.ranks) for line in group)
        if len(hosts) > 1 and (len(group) > 1 or group[0].drain):
            hosts = hosts.sorted()
        sums = {"nnodes": len(hosts), "ranks": str(ranks), "nodelist": str(hosts)}
        yield group[0].labels() | sums
