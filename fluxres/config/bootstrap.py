"""Flux's [bootstrap] table: the hosts of a system instance, their tree, and their endpoints."""

import re
from typing import Any

from fluxres.config.keys import Keys, read_keys
from fluxres.config.table import Config
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.sources import with_new_targets

_ENDPOINT = re.compile(r"ipc://\S+|tcp://\S+:([0-9]{1,5})")
_TOPO = re.compile(r"kary:([0-9]{1,8})")


class Bootstrap:
    """A host may stand in several entries, and a later one's keys replace an earlier one's."""

    def __init__(self, config: Config) -> None:
        self._config, self._table = config, config.table["bootstrap"]
        lists = [Hostlist.parse(entry["host"]) for entry in self._table.get("hosts", [])]
        hosts = Hostlist()
        for names in lists:
            hosts = with_new_targets(
                hosts, names if len(names.unique()) == len(names) else names.unique()
            )
        self.nodes = Nodes.numbered(hosts)
        self.ipv6: bool = self._table.get("enable_ipv6", False)
        self.fanout = self._fanout()
        self._entries: list[tuple[IdSet, dict[str, Any]]] = [
            (self.nodes.ranks_of(names), entry)
            for names, entry in zip(lists, self._table.get("hosts", []), strict=True)
        ]
        self.routers = self._routers()
        for rank in self.routers:
            self.ancestors(rank)
            self.endpoint(rank, "connect")
            self.endpoint(rank, "bind")

    def _fanout(self) -> int:
        """0 where `parent` keys draw the tree."""
        topo = self._config.get("tbon.topo", "custom").strip().lower()
        if match := _TOPO.fullmatch(topo):
            return int(match[1])
        if topo != "custom":
            raise self._config.fault(
                "tbon.topo", f'{quote(topo)} is not served: use "custom" or "kary:K"'
            )
        return 0

    def _fault(self, problem: str) -> InputError:
        return self._config.fault("bootstrap.hosts", problem)

    def _routers(self) -> IdSet:
        size = len(self.nodes.ranks)
        if self.fanout:
            return IdSet.below((size - 2) // self.fanout + 1) if size > 1 else EMPTY
        parents = [
            self._rank_named(entry["parent"]) for _, entry in self._entries if "parent" in entry
        ]
        return IdSet([0, *parents] if size > 1 else parents)

    def _rank_named(self, parent: str) -> int:
        if not (ranks := self.nodes.ranks_of(Hostlist([parent.strip()[:255]]))):
            raise self._fault(f"the parent {quote(parent)} is not one of {brief(self.nodes.hosts)}")
        return ranks.first

    def _lookup(self, rank: int, key: str) -> Any:
        return next(
            (e[key] for ranks, e in reversed(self._entries) if rank in ranks and key in e), None
        )

    def ancestors(self, rank: int) -> list[int]:
        """Nearest first."""
        chain = [rank]
        while chain[-1] != 0:
            named = self._lookup(chain[-1], "parent")
            parent = 0 if named is None else self._rank_named(named)
            parent = (chain[-1] - 1) // self.fanout if self.fanout else parent
            if parent in chain:
                names = " -> ".join(map(self.nodes.host_of, [*chain, parent]))
                raise self._fault(
                    f"the parents form a loop, {brief(names, 200)}: change one of them"
                )
            chain.append(parent)
        return chain[1:]

    def has_endpoint(self, rank: int) -> bool:
        return bool(self._lookup(rank, "bind") or self._table.get("default_bind"))

    def endpoint(self, rank: int, key: str) -> str:
        """`key` is bind or connect."""
        host = self.nodes.host_of(rank)
        if (template := self._lookup(rank, key) or self._table.get(f"default_{key}")) is None:
            raise self._fault(
                f"{host} has children, and no {key}: give its entry "
                f'{key} = "tcp://{"*" if key == "bind" else host}:8050", or set default_{key}'
            )
        if "%p" in template and "default_port" not in self._table:
            raise self._fault(f"{quote(template)} has %p: set bootstrap.default_port")
        tokens = {"%h": host, "%p": str(self._table.get("default_port")), "%%": "%"}
        endpoint = re.sub("%[hp%]", lambda match: tokens[match[0]], template.strip())
        if not (match := _ENDPOINT.fullmatch(endpoint)) or not 0 < int(match[1] or 1) < 2**16:
            raise self._fault(f"{host}: bad {key} {quote(endpoint)}: write tcp://ADDRESS:PORT")
        return endpoint

    def keys(self) -> Keys | None:
        """None only where every link is a UNIX socket."""
        if path := self._table.get("curve_cert"):
            return read_keys(path)
        listeners = self.routers | IdSet([0] if self.nodes.ranks and self.has_endpoint(0) else [])
        if any(self.endpoint(rank, "bind").startswith("tcp") for rank in listeners):
            raise self._config.fault(
                "bootstrap",
                "tcp needs CURVE: run 'fluxres keygen FILE', copy the file to every node, "
                'and set curve_cert = "FILE"',
            )
        return None
