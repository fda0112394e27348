"""The resources that [[resource.config]] entries give."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, partial
from typing import Any, TypeVar

from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.hostlist import Hostlist
from fluxres.model.hosttext import MAX_HOSTS, MAX_PARTS
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.shape import Shape
from fluxres.model.size import parse_size

K = TypeVar("K", bound=Hashable)

Entries = Sequence[Mapping[str, Any]]
_Spans = defaultdict[Any, list[tuple[int, int]]]  # The ranges of ranks that have each value.


def read_entries(entries: Entries) -> ResourceSet:
    """Read entries that have passed the schema.

    Where several name a host, their ids and properties add up, and the last memory size counts.
    """
    lists = Hostlist.parse_all([entry["hosts"] for entry in entries])
    repeating = (hosts for hosts in lists if len(hosts) > 1 and hosts.has_repeats)
    if (count := sum(map(len, repeating))) > MAX_PARTS:
        raise InputError(
            f"the entries that repeat a host have {count} hosts, and the limit for those is "
            f"{MAX_PARTS}: name each host once, or give repeated hosts an entry of their own"
        )
    if sum(map(len, lists)) <= MAX_HOSTS and not (hosts := Hostlist.join(lists)).has_repeats:
        return _read_disjoint(entries, lists, Nodes.numbered(hosts))
    return _read_overlapping(entries, lists)


def _read_disjoint(entries: Entries, lists: list[Hostlist], nodes: Nodes) -> ResourceSet:
    """No host is named twice, so each entry has the next ranks, and alone describes them."""
    ids, sizes, names = _Spans(list), _Spans(list), _Spans(list)
    start = 0
    for entry, count in zip(entries, map(len, lists), strict=True):
        span, start = (start, start + count - 1), start + count
        ids[entry.get("cores", ""), entry.get("gpus", "")].append(span)
        if "memory" in entry:
            sizes[entry["memory"]].append(span)
        for name in entry.get("properties", ()):
            names[name].append(span)

    def grouped(spans: _Spans, parse: Callable[[Any], K]) -> dict[K, IdSet]:
        return rankmap.group((parse(text), IdSet.from_ranges(s)) for text, s in spans.items())

    parse_ids = cache(partial(IdSet.parse, strict=False))
    shapes = grouped(ids, lambda texts: Shape(parse_ids(texts[0]), parse_ids(texts[1])))
    return ResourceSet(nodes, shapes, grouped(sizes, parse_size), grouped(names, str.strip))


def _read_overlapping(entries: Entries, lists: list[Hostlist]) -> ResourceSet:
    nodes = _number(lists)
    pairs = list(zip(entries, _ranks(lists, nodes), strict=True))
    texts = rankmap.group(((e.get("cores", ""), e.get("gpus", "")), r) for e, r in pairs)
    ids = (([IdSet.parse(text, strict=False) for text in two], r) for two, r in texts.items())
    sizes = ((parse_size(entry["memory"]), r) for entry, r in pairs if "memory" in entry)
    return ResourceSet(
        nodes,
        rankmap.group(
            (Shape(IdSet.union_of(c for c, _ in given), IdSet.union_of(g for _, g in given)), r)
            for given, r in rankmap.partition(ids)
        ),
        rankmap.group((given[-1], r) for given, r in rankmap.partition(sizes)),
        rankmap.group(
            (name.strip(), r) for entry, r in pairs for name in entry.get("properties", [])
        ),
    )


def _number(lists: list[Hostlist]) -> Nodes:
    """Number the hosts in the order in which they first appear.

    A name that stands twice in one list is two ranks.
    """
    names = Hostlist.join(lists).unique()
    _check_count(len(names))
    fresh, seen, count = [], EMPTY, 0
    repeats = Counter[str]()  # How many ranks a host has beyond its first.
    for hosts in lists:
        places = names.find(hosts)
        known = names.select(places & seen)
        if hosts.has_repeats:
            known = Hostlist(name for name in known for _ in range(1 + repeats[name]))
            for name, times in Counter(hosts).items():
                repeats[name] = max(repeats[name], times - 1)
        fresh.append(hosts.minus(known))
        _check_count(count := count + len(fresh[-1]))
        seen |= places
    return Nodes.numbered(Hostlist.join(fresh))


def _check_count(count: int) -> None:
    if count > MAX_HOSTS:
        raise InputError(f"the entries name {count} hosts, and the limit is {MAX_HOSTS}")


def _ranks(lists: list[Hostlist], nodes: Nodes) -> list[IdSet]:
    """The ranks that each list names. A list that names a host n times has its first n ranks."""
    shared = nodes.select(nodes.ranks_of(Hostlist.join(h for h in lists if h.has_repeats)))
    rank_of = {identity: rank for rank, identity in shared.identities()}
    later = IdSet(rank for (_, ordinal), rank in rank_of.items() if ordinal)
    return [
        IdSet(rank_of[identity] for _, identity in Nodes.numbered(hosts).identities())
        if hosts.has_repeats
        else nodes.ranks_of(hosts) - later
        for hosts in lists
    ]
