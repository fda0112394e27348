"""Merges the config, R, JGF and hwloc into one resource set.

Their order of arrival does not count.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from fluxres.model import rankmap
from fluxres.model.errors import brief, located
from fluxres.model.hostlist import Hostlist
from fluxres.model.hosttext import MAX_PARTS, measure
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.setops import renumber
from fluxres.model.shape import Shape
from fluxres.model.size import format_size

KINDS = ("config", "R", "JGF")  # In order of precedence.
_RANK_ORDER = ("R", "JGF", "config")
_MAX_WARNINGS_PER_FIELD = 10


class Source(NamedTuple):
    kind: str
    origin: str  # The file, for messages.
    resources: ResourceSet

    def __str__(self) -> str:
        return f"{self.kind} ({self.origin})"


class Merged(NamedTuple):
    """The result of `merge`."""

    given: ResourceSet  # Every rank. A rank has no cores here if no source gives it any.
    sources: tuple[Source, ...]  # In order of precedence, renumbered to fit `given`.
    warnings: tuple[str, ...]


FIELDS: Mapping[str, Callable[[ResourceSet], Mapping[str, IdSet]]] = {
    "cores": lambda r: rankmap.group((str(s.cores), v) for s, v in r.shapes.items() if s.cores),
    "gpus": lambda r: rankmap.group((str(s.gpus), v) for s, v in r.shapes.items() if s.gpus),
    "memory": lambda r: rankmap.group((format_size(size), v) for size, v in r.memory.items()),
}


def merge(sources: Iterable[Source], hosts: Hostlist, *, size: int = 0, filler: str = "") -> Merged:
    """Merge the sources, and number the ranks.

    `hosts` get the first ranks, and the sources' other hosts the next. If there are fewer than
    `size` ranks then, the rest are named `filler`.
    """
    ranked = sorted(sources, key=lambda source: KINDS.index(source.kind))
    named = IdSet.below(len(hosts))
    for source in sorted(ranked, key=lambda source: _RANK_ORDER.index(source.kind)):
        with located(source.origin):
            hosts = with_new_targets(hosts, source.resources.hosts)
    nodes = Nodes.numbered(Hostlist.join([hosts, Hostlist([filler] * (size - len(hosts)))]))
    reordered = _reorderings(ranked, nodes.hosts_of(nodes.ranks - named))
    ranked = [s._replace(resources=renumber(s.resources, nodes)) for s in ranked]
    given = reduce(overlay, (source.resources for source in ranked[1:]), _filled(ranked, nodes))
    return Merged(given, tuple(ranked), (*reordered, *_disagreements(ranked, nodes)))


def _filled(ranked: Sequence[Source], nodes: Nodes) -> ResourceSet:
    """What the first source gives, with an empty shape for the other ranks of `nodes`."""
    first = ranked[0].resources if ranked else ResourceSet()
    shapes = first.shapes
    if rest := nodes.ranks - first.ranks:
        shapes = rankmap.group([*shapes.items(), (Shape(), rest)])
    return first._replace(nodes=nodes, shapes=shapes, nslots=0)


def with_new_targets(taken: Hostlist, hosts: Hostlist) -> Hostlist:
    """Append the hosts that `taken` lacks. A name that stands twice counts as two ranks."""
    every = Hostlist.join([taken, hosts.minus(taken)])
    every.check_spelling()
    if len(every) > MAX_PARTS:  # Clients and the store must be able to read it back as one list.
        measure(str(every))
    return every


def overlay(top: ResourceSet, under: ResourceSet) -> ResourceSet:
    """Fill each field that `top` leaves empty from `under`. The properties of both add up."""
    under = under.select(top.ranks)
    without_memory = top.ranks - IdSet.union_of(top.memory.values())
    return top._replace(
        shapes=rankmap.group(
            (_overlay_shape(upper or Shape(), lower or Shape()), ranks)
            for upper, lower, ranks in rankmap.cross(top.shapes, under.shapes)
        ),
        memory=rankmap.group(
            [*top.memory.items(), *rankmap.restrict(under.memory, without_memory)]
        ),
        properties=rankmap.group([*top.properties.items(), *under.properties.items()]),
        starttime=top.starttime or under.starttime,
        expiration=top.expiration or under.expiration,
        scheduling=under.scheduling if top.scheduling is None else top.scheduling,
    )


def _overlay_shape(top: Shape, under: Shape) -> Shape:
    cores, gpus = top.cores or under.cores, top.gpus or under.gpus
    return (top if top.has_layout else under).with_ids(cores, gpus)


def known_ranks(resources: ResourceSet) -> IdSet:
    """The ranks whose cores are known. Only those can be given to jobs."""
    return IdSet.union_of(ranks for shape, ranks in resources.shapes.items() if shape.cores)


def with_probes(given: ResourceSet, probed: ResourceSet) -> ResourceSet:
    """Add hwloc's results, and return the known ranks.

    hwloc counts only for the ranks to which no source gives cores.
    """
    merged = overlay(given, probed.select(probed.ranks - known_ranks(given)))
    return merged.select(known_ranks(merged))


def _reorderings(sources: Sequence[Source], numbered: Hostlist) -> list[str]:
    """Warn if a graph has `numbered` the config's hosts in another order than the config's."""
    config, graph = (next((s for s in sources if s.kind == k), None) for k in ("config", "JGF"))
    if not (config and graph) or any(source.kind == "R" for source in sources):
        return []
    written = config.resources.hosts.select(config.resources.hosts.find(numbered))
    if numbered.select(IdSet.below(len(written))) == written:
        return []
    return [
        f"{graph} numbers the hosts as {brief(numbered, 200)}, and {config} has them as "
        f"{brief(written, 200)}: using the graph's order. --hosts or [bootstrap] sets another"
    ]


def _disagreements(sources: Sequence[Source], nodes: Nodes) -> list[str]:
    """Warn where a source gives a rank another value than the source that takes precedence."""
    warnings = []
    for field, values in FIELDS.items():
        found, decided = [], EMPTY
        for place, winner in enumerate(sources[:-1]):
            wins = rankmap.group(rankmap.restrict(values(winner.resources), nodes.ranks - decided))
            decided |= IdSet.union_of(wins.values())
            found += [
                f"{name_ranks(ranks)}: {winner} gives {field} {won}, "
                f"and {loser} gives {lost}: using {won}"
                for loser in sources[place + 1 :]
                for won, lost, ranks in rankmap.cross(wins, values(loser.resources))
                if won and lost and won != lost
            ]
        warnings += found[:_MAX_WARNINGS_PER_FIELD]
        if (more := len(found) - _MAX_WARNINGS_PER_FIELD) > 0:
            warnings.append(f"{more} more disagreements on {field}: see 'fluxres resource explain'")
    return warnings
