"""One `resource.status` response, from which the queries take their rows."""

import functools
from collections.abc import Iterable

from fluxres.cli.instance import first_response
from fluxres.cli.output import warn
from fluxres.client import Client
from fluxres.model import rankmap
from fluxres.model.allocation import unallocated
from fluxres.model.errors import InputError, brief
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.wire.message import Json


class Snapshot:
    def __init__(self, source: Client | Json, *, with_drains: bool = True) -> None:
        if isinstance(source, Client):
            source = first_response(source.stream("resource.status", {"drains": with_drains}))
        self.status = source
        self.every = decode_r(self.status["R"])
        self.has_hosts = not self.status.get("nameless")
        allocated = decode_r(self.status["allocated"])
        self.allocated = allocated._replace(
            properties=rankmap.group(rankmap.restrict(self.every.properties, allocated.ranks)),
            starttime=self.every.starttime,
            expiration=self.every.expiration,
        )
        self.removed = IdSet.parse(self.status.get("removed", ""))
        self.nodes = self.every.nodes.select(self.every.ranks - self.removed)
        self.shown = self.nodes.ranks
        self._parse = functools.cache(IdSet.parse)

    def include(self, targets: str) -> None:
        """As in Flux, a filter may name what is not there."""
        self.shown &= self.nodes.resolve(targets, ignore_unknown=True)
        self.removed &= self.every.nodes.resolve(targets, ignore_unknown=True)
        try:
            self.every.nodes.resolve(targets)
        except InputError as error:
            warn(f"--include: {error}")
        if self.removed:
            warn(f"--include: {brief(self.every.nodes.hosts_of(self.removed))} was removed")

    def ranks(self, key: str) -> IdSet:
        return self._parse(self.status.get(key, "")) & self.shown

    @functools.cached_property
    def drains(self) -> list[tuple[IdSet, Json]]:
        return [(IdSet.parse(text), drain) for text, drain in self.status["drain"].items()]

    def in_states(self, states: Iterable[str]) -> ResourceSet:
        """What a scheduler sees: the known ranks that are not excluded."""
        every = self.shown - self.ranks("exclude") - self.ranks("unknown")
        up, states = self.ranks("up"), set(states)
        if {"free", "allocated"} <= states:
            states = (states - {"free"}) | {"up"}
        of_state = {"up": up, "down": every - up, "all": every}
        whole = self.every.select(IdSet.union_of(of_state.get(state, EMPTY) for state in states))
        if "free" in states:
            part = unallocated(self.every.select(up - whole.ranks), self.allocated)
        else:
            part = self.allocated.select(every - whole.ranks if "allocated" in states else EMPTY)
        return part.updated(whole) if part.ranks else whole

    def tell_of_unknown(self, *, fail_if_all: bool) -> None:
        """Counts that leave ranks out must say so."""
        unexplained = unknown = self.ranks("unknown") - self.ranks("exclude")
        problems = []
        for text, reason in self.status.get("probe_errors", {}).items():
            if ranks := IdSet.parse(text) & unknown:
                problems.append(f"{name_ranks(ranks)}: {reason}")
                unexplained -= ranks
        if problems and fail_if_all and not self.in_states(["all"]).ranks:
            raise InputError(problems[0])
        if unexplained and fail_if_all:
            problems.append(f"{name_ranks(unexplained)}: not counted, since not probed yet")
        for problem in problems[:10]:
            warn(problem)
