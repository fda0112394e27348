"""Which host each rank runs on, and how typed targets name ranks."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet

Identity = tuple[str, int]
"""A host name, and which of that host's ranks is meant. It stays when ranks are renumbered."""

_LOOKS_LIKE_RANKS = re.compile(r"[][0-9,\s-]+")
_HOST_FILE_MARK = re.compile("[#:=*/@]")
_MAX_LOOSE_NAMES = 100_000
_MAX_NAMED_CHARS = 1000


class Nodes:
    """An immutable map from rank to host name: `hosts` lists the names in order of rank."""

    def __init__(self, ranks: IdSet = EMPTY, hosts: Hostlist | None = None) -> None:
        self.ranks = ranks
        self.hosts = Hostlist() if hosts is None else hosts
        if len(self.ranks) != len(self.hosts):
            raise InputError(
                f"{len(ranks)} ranks have {len(self.hosts)} host names: give one name for each rank"
            )

    @classmethod
    def numbered(cls, hosts: Hostlist) -> "Nodes":
        """Give the hosts the ranks from 0, in order."""
        return cls(IdSet.below(len(hosts)), hosts)

    @classmethod
    def union_of(cls, parts: Iterable["Nodes"]) -> "Nodes":
        """Join several maps. They must agree on the name of each rank that they share."""
        parts = list(parts)
        ranks = IdSet.union_of(part.ranks for part in parts)
        union = next((part for part in parts if part.ranks == ranks), None) or cls._merged(parts)
        for part in parts:
            if (hosts := union.hosts_of(part.ranks)) != part.hosts:
                for rank, one, other in zip(part.ranks, hosts, part.hosts, strict=True):
                    if one != other:
                        raise InputError(
                            f"rank {rank} is {one} in one set and {other} in another: "
                            "give each host a rank of its own"
                        )
        return union

    @classmethod
    def _merged(cls, parts: list["Nodes"]) -> "Nodes":
        ranks, spans = EMPTY, []
        for part in parts:
            spans += [
                (first, part.hosts_of(IdSet.from_ranges([(first, last)])))
                for first, last in (part.ranks - ranks).ranges()
            ]
            ranks |= part.ranks
        return cls(ranks, Hostlist.join(hosts for _, hosts in sorted(spans, key=lambda s: s[0])))

    def hosts_of(self, ranks: IdSet) -> Hostlist:
        if self.ranks <= ranks:
            return self.hosts
        return self.hosts.select(self.ranks.positions(ranks))

    def host_of(self, rank: int) -> str:
        return self.hosts_of(IdSet([rank]))[0]

    def ranks_of(self, hosts: Hostlist) -> IdSet:
        return self.ranks.at(self.hosts.find(hosts))

    def ranks_named(self, host: str) -> IdSet:
        """The ranks of one host, whose name may differ in letter case or by its domain."""
        return self._resolve_hosts(Hostlist([host]), ignore_unknown=True)

    def select(self, ranks: IdSet) -> "Nodes":
        return Nodes(self.ranks & ranks, self.hosts_of(ranks))

    def identities(self) -> Iterator[tuple[int, Identity]]:
        """Yield each rank with its identity.

        This visits every rank, so it is slow on large sets.
        """
        seen: dict[str, int] = {}
        for rank, host in zip(self.ranks, self.hosts, strict=True):
            seen[host] = seen.get(host, -1) + 1
            yield rank, (host, seen[host])

    def resolve(self, targets: str, *, ignore_unknown: bool = False) -> IdSet:
        """The ranks that a person means. `targets` is ranks if it is an idset, and else hosts."""
        try:
            ranks = IdSet.parse(targets, strict=False)
        except InputError as not_ranks:
            try:
                return self._resolve_hosts(self._names_in(targets), ignore_unknown=ignore_unknown)
            except InputError:
                if _LOOKS_LIKE_RANKS.fullmatch(targets):
                    raise not_ranks from None
                raise
        if (unknown := ranks - self.ranks) and not ignore_unknown:
            raise InputError(f"no {name_ranks(unknown)}: there are {name_ranks(self.ranks)}")
        return ranks & self.ranks

    def _names_in(self, targets: str) -> Hostlist:
        """`targets` may be a host file's text, unless there really are hosts such as `n1:4`."""
        from fluxres.model.hostfile import hosts_in, is_one_word

        if is_one_word(targets) and _HOST_FILE_MARK.search(targets):
            names = Hostlist.parse(targets)
            if not names.without(self.hosts):
                return names
        return Hostlist.parse(hosts_in(targets))

    def _resolve_hosts(self, names: Hostlist, *, ignore_unknown: bool) -> IdSet:
        ranks = self.ranks_of(names)
        unknown = names.unique().without(self.hosts_of(ranks))
        if 0 < len(unknown) <= _MAX_LOOSE_NAMES:
            short_names = Hostlist(map(_short_name, unknown))
            plain = _by_short_name(self.hosts.select(self.hosts.find_in_any_case(short_names)))
            readings = {name: self._match_loosely(name, plain) for name in unknown}
            ranks |= self.ranks_of(Hostlist(host for host in readings.values() if host))
            unknown = Hostlist(name for name, host in readings.items() if not host)
        if unknown and not ignore_unknown:
            raise InputError(
                f"no host {brief(unknown, _MAX_NAMED_CHARS)}: "
                f"the hosts are {brief(self.hosts.unique())}"
            )
        return ranks

    def _match_loosely(self, name: str, plain: dict[str, list[str]]) -> str | None:
        """Find the one host that `name` means, ignoring letter case and a domain on one side."""
        short = _short_name(name)
        similar = (*plain.get(short, ()), *self._qualified.get(short, ()))
        candidates = [host for host in similar if is_same_host(host, name)]
        if len(candidates) > 1:
            raise InputError(
                f"{quote(name)} could be any of {brief(', '.join(candidates), _MAX_NAMED_CHARS)}: "
                "write one of those exactly"
            )
        return candidates[0] if candidates else None

    @cached_property
    def _qualified(self) -> dict[str, list[str]]:
        """The hosts that have a domain, by short name. Other hosts are searched as ranges."""
        return _by_short_name(self.hosts.with_domain())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Nodes) and (self.ranks, self.hosts) == (other.ranks, other.hosts)

    def __hash__(self) -> int:
        return hash((self.ranks, self.hosts))

    def __repr__(self) -> str:
        return f"Nodes({self.ranks!r}, {self.hosts!r})"


def is_same_host(one: str, other: str) -> bool:
    """Compare two names, ignoring letter case and a domain that only one of them has."""
    one, other = (f"{name.lower().rstrip('.')}." for name in (one, other))
    return one.startswith(other) or other.startswith(one)


def _short_name(host: str) -> str:
    return host.lower().partition(".")[0]


def _by_short_name(hosts: Hostlist) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for host in hosts.unique():
        index.setdefault(_short_name(host), []).append(host)
    return index


def name_ranks(ranks: IdSet) -> str:
    """Name ranks in a message: 'rank 3' or 'ranks 0-7'."""
    return f"rank{'' if len(ranks) == 1 else 's'} {brief(ranks, _MAX_NAMED_CHARS) or '(none)'}"
