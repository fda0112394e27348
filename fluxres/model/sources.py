"""Merges static config, R, JGF and hwloc into one resource set, whatever their order of arrival."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from fluxres.model import rankmap
from fluxres.model.errors import InputError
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
    given: ResourceSet  # Every target. Those that no source gives cores have none here.
    sources: tuple[Source, ...]  # In order of precedence, with the ranks of `given`.
    warnings: tuple[str, ...]


FIELDS: Mapping[str, Callable[[ResourceSet], Mapping[str, IdSet]]] = {
    "cores": lambda r: rankmap.group((str(s.cores), v) for s, v in r.shapes.items() if s.cores),
    "gpus": lambda r: rankmap.group((str(s.gpus), v) for s, v in r.shapes.items() if s.gpus),
    "memory": lambda r: rankmap.group((format_size(size), v) for size, v in r.memory.items()),
}


def merge(sources: Iterable[Source], hosts: Hostlist, *, size: int = 0, filler: str = "") -> Merged:
    """Ranks come from `hosts`, then from the sources' targets; `filler` names any up to `size`."""
    ranked = sorted(sources, key=lambda source: KINDS.index(source.kind))
    for source in sorted(ranked, key=lambda source: _RANK_ORDER.index(source.kind)):
        try:
            hosts = with_new_targets(hosts, source.resources.hosts)
        except InputError as error:
            raise InputError(f"{source.origin}: {error}") from None
    nodes = Nodes.numbered(Hostlist.join([hosts, Hostlist([filler] * (size - len(hosts)))]))
    ranked = [s._replace(resources=renumber(s.resources, nodes)) for s in ranked]
    blank = ResourceSet(nodes, rankmap.group([(Shape(), nodes.ranks)]))
    given = reduce(overlay, (source.resources for source in ranked), blank)
    return Merged(given, tuple(ranked), tuple(_disagreements(ranked, nodes)))


def with_new_targets(taken: Hostlist, hosts: Hostlist) -> Hostlist:
    """`taken`, and then the targets of `hosts` that it lacks. A name's second place is a target."""
    every = Hostlist.join([taken, hosts.minus(taken)])
    every.check_spelling()
    if len(every) > MAX_PARTS:  # Clients and the store must be able to read it back as one list.
        measure(str(every))
    return every


def overlay(top: ResourceSet, under: ResourceSet) -> ResourceSet:
    """`top`, with each field that it leaves empty taken from `under`. Properties add up."""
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
    """A rank is known once its cores are."""
    return IdSet.union_of(ranks for shape, ranks in resources.shapes.items() if shape.cores)


def with_probes(given: ResourceSet, probed: ResourceSet) -> ResourceSet:
    """The known ranks. hwloc speaks only for those to which no source gives cores."""
    merged = overlay(given, probed.select(probed.ranks - known_ranks(given)))
    return merged.select(known_ranks(merged))


def _disagreements(sources: Sequence[Source], nodes: Nodes) -> list[str]:
    warnings = []
    for field, values in FIELDS.items():
        found, decided = [], EMPTY
        for place, winner in enumerate(sources):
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
