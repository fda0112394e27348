"""Flux's [bootstrap] table: the hosts of a system instance, their tree, and their endpoints."""

import contextlib
import re

from fluxres._regex import lazy_regex
from fluxres.config.keys import Keys, read_keys
from fluxres.config.table import Config
from fluxres.config.tree import CUSTOM, tree_of
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes

_ENDPOINT = lazy_regex(r"ipc://\S+|tcp://\S+:([0-9]{1,5})")


class Bootstrap:
    """The hosts, tree and endpoints of a system instance.

    A host may stand in several entries, and the keys of a later entry replace those of an earlier
    one.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._table = config, config.table["bootstrap"]
        entries = self._table.get("hosts", [])
        with config.checking("bootstrap.hosts"):
            lists = Hostlist.parse_all([entry["host"] for entry in entries])
            self.nodes = Nodes.numbered(_first_places(Hostlist.join(lists)))
        self.ipv6: bool = self._table.get("enable_ipv6", False)
        self.tree = tree_of(config, CUSTOM)  # The `parent` keys draw a custom one.
        self._own: dict[str, dict[int, str]] = {"bind": {}, "connect": {}, "parent": {}}
        for names, entry in zip(lists, entries, strict=True):
            for key in entry.keys() & self._own.keys():
                self._own[key].update(dict.fromkeys(self.nodes.ranks_of(names), entry[key]))
        named = dict.fromkeys(self._own["parent"].values())
        self._parents = {name: self._rank_named(name) for name in named}
        self.routers = self._routers()
        self._check_tree()

    def _fault(self, problem: str) -> InputError:
        return self._config.fault("bootstrap.hosts", problem)

    def _routers(self) -> IdSet:
        size = len(self.nodes.ranks)
        if size < 2:
            return EMPTY
        if self.tree != CUSTOM:
            return self.tree.routers(size)
        return IdSet([0, *self._parents.values()])

    def _rank_named(self, parent: str) -> int:
        with contextlib.suppress(InputError):
            if ranks := self.nodes.ranks_named(parent.strip()):
                return ranks.first
        raise self._fault(
            f"the parent {quote(parent)} is no host: name one of {brief(self.nodes.hosts)}"
        )

    def _parent_of(self, rank: int) -> int:
        if self.tree != CUSTOM:
            return self.tree.parent_of(rank, len(self.nodes.ranks))
        named = self._own["parent"].get(rank)
        return 0 if named is None else self._parents[named]

    def _check_tree(self) -> None:
        if self.tree == CUSTOM and self._parent_of(0):
            root = self.nodes.host_of(0)
            raise self._fault(f"{root} is rank 0, and has a parent: take it out of that entry")
        rooted = {0}
        for router in self.routers:
            chain, rank = dict[int, None](), router
            while rank not in rooted:
                if rank in chain:
                    names = brief(" -> ".join(map(self.nodes.host_of, [*chain, rank])), 200)
                    raise self._fault(f"the parents form a loop, {names}: change one of them")
                chain[rank], rank = None, self._parent_of(rank)
            rooted.update(chain)
            self.endpoint(router, "connect")
            self.endpoint(router, "bind")

    def ancestors(self, rank: int) -> list[int]:
        """A rank's parent, then that rank's parent, and so on up to rank 0."""
        chain = []
        while rank != 0:
            chain.append(rank := self._parent_of(rank))
        return chain

    def has_endpoint(self, rank: int) -> bool:
        return bool(self._own["bind"].get(rank) or self._table.get("default_bind"))

    def endpoint(self, rank: int, key: str) -> str:
        """The address at which a rank listens. `key` is "bind" or "connect"."""
        host = self.nodes.host_of(rank)
        own = self._own[key].get(rank)
        if (template := own or self._table.get(f"default_{key}")) is None:
            raise self._fault(
                f"{host} must listen, and has no {key}: give its entry "
                f'{key} = "tcp://{"*" if key == "bind" else host}:8050", or set default_{key}'
            )
        place = "bootstrap.hosts" if own else f"bootstrap.default_{key}"
        if "%p" in template and "default_port" not in self._table:
            raise self._config.fault(place, f"{quote(template)} has %p: set bootstrap.default_port")
        tokens = {"%h": host, "%p": str(self._table.get("default_port")), "%%": "%"}
        endpoint = re.sub("%[hp%]", lambda match: tokens[match[0]], template.strip())
        if not (match := _ENDPOINT.fullmatch(endpoint)) or not 0 < int(match[1] or 1) < 2**16:
            problem = f"{host}: bad {key} {quote(endpoint)}: write tcp://ADDRESS:PORT"
            raise self._config.fault(place, problem)
        if key == "connect" and endpoint.startswith("tcp://*:"):
            problem = f"{host}: nobody can connect to {quote(endpoint)}: write %h in place of *"
            raise self._config.fault(place, problem)
        if endpoint.startswith("tcp://[") and not self.ipv6:
            problem = f"{host}: {quote(endpoint)} is IPv6: set bootstrap.enable_ipv6 = true"
            raise self._config.fault(place, problem)
        return endpoint

    def keys(self) -> Keys | None:
        """The CURVE keys. They may be absent only if every link is a UNIX socket."""
        if path := self._table.get("curve_cert"):
            return read_keys(path)
        listeners = self.routers | IdSet([0] if self.nodes.ranks and self.has_endpoint(0) else [])
        endpoints = (self.endpoint(rank, key) for rank in listeners for key in ("bind", "connect"))
        if any(endpoint.startswith("tcp") for endpoint in endpoints):
            raise self._config.fault(
                "bootstrap",
                "tcp needs CURVE: run 'fluxres keygen FILE', copy the file to every node, "
                'and set curve_cert = "FILE"',
            )
        return None


def _first_places(hosts: Hostlist) -> Hostlist:
    """Keep each name once, where it first stands."""
    return Hostlist(dict.fromkeys(hosts)) if hosts.has_repeats else hosts
