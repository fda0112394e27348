"""Makes fluxres's tables of the lines of slurm.conf and topology.conf, and notes what is lost."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from fluxres.config.racks import NAME
from fluxres.config.slurm.syntax import RECORDS, Line, count, seconds
from fluxres.model.errors import InputError, brief, located
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.pools import check_name
from fluxres.model.rformat import check_property

Table = dict[str, Any]

_MAX_IDS = 65536  # Cores or GPUs of a node.
_ALIASES = {"procs": "cpus", "feature": "features", "shared": "oversubscribe"}
# Values that ask for what fluxres does anyway.
_USUAL = {
    "state": ("up", "unknown", "idle"),
    "oversubscribe": ("no",),
    **dict.fromkeys(("hidden", "rootonly", "exclusiveuser", "disablerootjobs", "lln"), ("no",)),
    **dict.fromkeys(("allowaccounts", "allowqos", "allocnodes"), ("all",)),
    "preemptmode": ("off",),
}
# What to use in place of a setting. Others are listed without advice.
_INSTEAD = {
    "healthcheckprogram": "see [health]",
    "rebootprogram": "name it as [run.reboot] in /etc/fluxres/imp.d",
    **dict.fromkeys(("prolog", "epilog"), "see [job-manager.prolog] and [job-manager.epilog]"),
    **dict.fromkeys(("slurmctldhost", "controlmachine"), "write [bootstrap], with it as rank 0"),
    "prioritytype": "see [priority]",
}


class Node(NamedTuple):
    """What some hosts have."""

    cores: int
    gpus: int
    memory_mb: int
    properties: tuple[str, ...]


class Converter:
    def __init__(self) -> None:
        self._lost: dict[str, list[str]] = {}  # For each thing that is lost, whose it was.
        self._settings: dict[str, str] = {}  # Those that are not carried over, by lower case.
        self._nodes: list[tuple[Node, Hostlist]] = []
        self._hosts = Hostlist()
        self._sets: dict[str, Hostlist] = {}
        self._marked: dict[str, Hostlist] = {}  # The hosts of each partition, by its property.
        self._tables: Table = {}

    def convert(self, lines: Iterable[Line]) -> Table:
        """Nodes are read first, since a line may name nodes that a later one defines."""
        by_kind: dict[str, list[Line]] = {kind: [] for kind in ("", *RECORDS)}
        defaults: dict[str, Line] = {}
        for written in lines:
            usual = defaults.get(written.kind, written)
            spellings = usual.spellings | written.spellings
            line = Line(written.place, _keyed(usual) | _keyed(written), spellings)
            if line.kind in RECORDS and line.name.lower() == "default":
                defaults[line.kind] = line
            else:
                by_kind[line.kind if line.kind in RECORDS else ""].append(line)
        steps = {"nodename": self._node, "nodeset": self._nodeset, "downnodes": self._down}
        steps |= {"partitionname": self._partition, "switchname": self._switch}
        for kind, step in (steps | {"blockname": self._switch, "": self._setting}).items():
            for line in by_kind[kind]:
                values = dict(line.values)
                name = values.pop(kind, "")
                with located(line.place):
                    step(name, values)
                self._note_rest(line, name, values)
            self._hosts = self._hosts or Hostlist.join(hosts for _, hosts in self._nodes).unique()
        return {"resource": {"config": self._entries()}} | self._tables if self._hosts else {}

    @property
    def losses(self) -> list[str]:
        lost = [f"{what}: {brief(','.join(whose), 200)}" for what, whose in self._lost.items()]
        settings = self._settings
        lost += [f"{settings[key]}: {mend}" for key, mend in _INSTEAD.items() if key in settings]
        others = [name for key, name in settings.items() if key not in _INSTEAD]
        return lost + ([f"these settings: {' '.join(sorted(others))}"] if others else [])

    def _lose(self, what: str, whose: str) -> None:
        self._lost.setdefault(what, []).append(whose)

    def _note_rest(self, line: Line, name: str, unread: dict[str, str]) -> None:
        spellings = {_ALIASES.get(key, key): word for key, word in line.spellings.items()}
        for key, value in unread.items():
            if not name:
                self._settings[key] = spellings[key]
            elif value.lower() not in ("", *_USUAL.get(key, ())):
                shown = f"={brief(value, 40)}" if key in _USUAL else ""
                self._lose(f"{spellings[key]}{shown} of {spellings[line.kind]}", name)

    def _node(self, name: str, values: dict[str, str]) -> None:
        if values.get("state", "").lower() == "future":
            values.clear()
            self._lose("nodes whose State is FUTURE", name)
            return
        for key in ("nodehostname", "nodeaddr"):
            if values.get(key) == name:
                del values[key]
        gpus, properties = 0, _words(values.pop("features", ""))
        for gres in _words(re.sub(r"\([^()]*\)", "", values.pop("gres", ""))):
            kind, *rest = (word for word in gres.split(":") if word != "no_consume")
            if kind.lower() != "gpu":
                self._lose(f"Gres {brief(kind)}, which is no GPU", name)
                continue
            gpus += count(rest.pop()) if rest and re.fullmatch("[0-9]+", rest[-1]) else 1
            properties += rest[:1]  # The GPU's type.
        if max(cores := _cores(values), gpus) > _MAX_IDS:
            raise InputError(f"a node has over {_MAX_IDS} cores or GPUs: correct the line")
        kept = tuple(word for word in dict.fromkeys(properties) if self._is_property(word, name))
        node = Node(cores, gpus, count(values.pop("realmemory", "0")), kept)
        self._nodes.append((node, Hostlist.parse(name)))

    def _is_property(self, word: str, whose: str) -> bool:
        try:
            check_property(word)
        except InputError:
            self._lose(f"the feature {brief(word)}, whose name no property may have", whose)
            return False
        return True

    def _nodeset(self, name: str, values: dict[str, str]) -> None:
        feature = values.pop("features", None)
        having = [hosts for node, hosts in self._nodes if feature in node.properties]
        self._sets[name] = Hostlist.join([*having, self._known(values.pop("nodes", ""), name)])

    def _down(self, name: str, values: dict[str, str]) -> None:
        self._lose("DownNodes (use 'fluxres resource drain')", name)
        values.clear()

    def _known(self, text: str, whose: str) -> Hostlist:
        if text.strip().upper() == "ALL":
            return self._hosts
        named = Hostlist.parse(text).unique()
        sets = [name for name in self._sets if name in named]
        named = named.without(Hostlist(sets))
        if unknown := named.without(self._hosts):
            self._lose("hosts that no NodeName defines", f"{unknown} (in {whose})")
        return Hostlist.join(
            [named.without(unknown), *(self._sets[name] for name in sets)]
        ).unique()

    def _partition(self, name: str, values: dict[str, str]) -> None:
        """Its nodes get a property, unless it has them all."""
        if not (hosts := self._known(values.pop("nodes", ""), name)):
            values.clear()
            self._lose("partitions that have no node", name)
            return
        queue = self._put(("queues", name), {})
        if len(hosts) < len(self._hosts):
            mark = re.sub(r"[^\w.-]", "_", name)
            while mark in self._marked or any(mark in node.properties for node, _ in self._nodes):
                mark += "-queue"
            self._marked[mark], queue["requires"] = hosts, [mark]
        if values.pop("default", "").lower() in ("yes", "true", "1"):
            self._put((*_DEFAULTS, "queue"), name)
        longest_s = seconds(values.pop("maxtime", "infinite"))
        policy: dict[tuple[str, ...], object] = {
            ("policy", "limits", "duration"): _duration(longest_s),
            # As in Slurm, a job with no limit of its own gets the longest.
            (*_DEFAULTS, "duration"): _duration(
                seconds(values.pop("defaulttime", "none")) or longest_s
            ),
            (*_DEFAULTS, "memory-per-core"): _size(values.pop("defmempercpu", "0")),
            ("policy", "limits", "job-size", "max", "nnodes"): _limit(values.pop("maxnodes", "0")),
            ("policy", "limits", "job-size", "min", "nnodes"): _limit(
                values.pop("minnodes", "0"), 1
            ),
        }
        if (groups := values.pop("allowgroups", "ALL")).upper() != "ALL":
            policy["policy", "access", "allow-group"] = _words(groups)
        for path, value in policy.items():
            if value:
                self._put(("queues", name, *path), value)

    def _switch(self, name: str, values: dict[str, str]) -> None:
        """A block of topology/block is a switch too."""
        hosts, inner = self._known(values.pop("nodes", ""), name), values.pop("switches", "")
        members = Hostlist.join([hosts, Hostlist.parse(inner)])
        if members and NAME.fullmatch(name) and name not in self._hosts:
            self._put(("topology", "switch", name), str(members))
        else:
            self._lose("switches with no node, or with a name that a group cannot have", name)

    def _setting(self, _: str, values: dict[str, str]) -> None:
        if size := _size(values.pop("defmempercpu", "0")):
            self._put((*_DEFAULTS, "memory-per-core"), size)
        for licence in _words(values.pop("licenses", "")):
            name, _, size_text = licence.replace("*", ":").partition(":")
            if (pool := re.sub(r"[^A-Za-z0-9_-]", "_", name)) != name:
                self._lose("the names of licences, in which _ now stands", name)
            self._put(("pools", check_name(pool), "size"), count(size_text or "1"))

    def _put(self, path: tuple[str, ...], value: Any) -> Any:
        table = self._tables
        for key in path[:-1]:
            table = table.setdefault(key, {})
        table[path[-1]] = value
        return value

    def _entries(self) -> list[Table]:
        """Nodes that are alike share an entry, which stands where the first of them did."""
        alike: dict[Node, list[Hostlist]] = {}
        for node, hosts in self._nodes:
            alike.setdefault(node, []).append(hosts)
        entries = []
        for node, lists in alike.items():
            entry = {
                "hosts": str(Hostlist.join(lists).unique()),
                "cores": str(IdSet.below(node.cores)),
                "gpus": str(IdSet.below(node.gpus)),
                "memory": _size(str(node.memory_mb)),
                "properties": list(node.properties),
            }
            entries.append({key: value for key, value in entry.items() if value})
        marks = self._marked.items()
        return entries + [{"hosts": str(hosts), "properties": [mark]} for mark, hosts in marks]


_DEFAULTS = ("policy", "jobspec", "defaults", "system")


def _keyed(line: Line) -> dict[str, str]:
    return {_ALIASES.get(key, key): value for key, value in line.values.items()}


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _cores(values: dict[str, str]) -> int:
    """Slurm's CPUs may be threads, and fluxres counts cores."""
    keys = ("cpus", "boards", "sockets", "socketsperboard", "corespersocket", "threadspercore")
    cpus, boards, sockets, per_board, per_socket, threads = (
        count(values.pop(k, "0")) for k in keys
    )
    sockets = per_board * (boards or 1) or sockets
    if per_socket and (sockets or not cpus):
        return (sockets or 1) * per_socket
    return max(1, cpus // (threads or 1) or sockets)


def _size(megabytes: str) -> str:
    number = 0 if megabytes.lower() == "unlimited" else count(megabytes)
    return "" if not number else f"{number // 1024}G" if number % 1024 == 0 else f"{number}M"


def _limit(text: str, usual: int = 0) -> int:
    number = 0 if text.lower() in ("unlimited", "infinite") else count(text)
    return number if number > usual else 0


def _duration(span_s: int | None) -> str:
    units = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
    return next(f"{span_s // s}{unit}" for unit, s in units if span_s % s == 0) if span_s else ""
