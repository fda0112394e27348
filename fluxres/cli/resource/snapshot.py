"""One `resource.status` response, decoded. The queries take their rows from it."""

import functools
from collections.abc import Iterable
from typing import TypedDict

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


class Drain(TypedDict, total=False):
    """A drain, as `resource.status` gives it."""

    timestamp: float
    reason: str
    source: str
    userid: int
    by: str
    deadline: float
    until: float


class Snapshot:
    """The resources, and the ranks in each state. Filters narrow `shown`."""

    def __init__(self, status: Json) -> None:
        self._status = status
        self.every = decode_r(status["R"])
        self.has_hosts = not status.get("nameless")
        allocated = decode_r(status["allocated"])
        self.allocated = allocated._replace(
            properties=rankmap.group(rankmap.restrict(self.every.properties, allocated.ranks)),
            starttime=self.every.starttime,
            expiration=self.every.expiration,
        )
        self.removed = IdSet.parse(status.get("removed", ""))
        self.nodes = self.every.nodes.select(self.every.ranks - self.removed)
        self.shown = self.nodes.ranks
        self.allocated_error: str = status.get("allocated_error", "")  # Why jobs are not known.
        self.is_imported: bool = status.get("imported", False)  # These two are for a past time.
        self.was_running: bool = status.get("running", True)
        self._parse = functools.cache(IdSet.parse)

    @classmethod
    def fetch(cls, client: Client, *, with_drains: bool = True) -> "Snapshot":
        return cls(first_response(client.stream("resource.status", {"drains": with_drains})))

    def include(self, targets: str) -> None:
        """Show only these ranks or hosts. As in Flux, an unknown one is no error."""
        self.shown &= self.nodes.resolve(targets, ignore_unknown=True)
        self.removed &= self.every.nodes.resolve(targets, ignore_unknown=True)
        try:
            self.every.nodes.resolve(targets)
        except InputError as error:
            warn(f"--include: {error}")
        if self.removed:
            warn(f"--include: {brief(self.every.nodes.hosts_of(self.removed))} was removed")

    def ranks(self, key: str) -> IdSet:
        """The shown ranks that the response lists under `key`, such as `up` or `torpid`."""
        return self._parse(self._status.get(key, "")) & self.shown

    @functools.cached_property
    def drains(self) -> list[tuple[IdSet, Drain]]:
        return [(IdSet.parse(text), drain) for text, drain in self._status["drain"].items()]

    def in_states(self, states: Iterable[str]) -> ResourceSet:
        """The resources in any of these scheduler states.

        Excluded and unknown ranks are in none.
        """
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

    def warn_of_unknown(self, *, fail_if_all: bool) -> None:
        """Name the ranks whose resources are not known, since the counts leave them out."""
        unexplained = unknown = self.ranks("unknown") - self.ranks("exclude")
        problems = []
        for text, reason in self._status.get("probe_errors", {}).items():
            if ranks := IdSet.parse(text) & unknown:
                problems.append(f"{name_ranks(ranks)}: {reason}")
                unexplained -= ranks
        if problems and fail_if_all and not self.in_states(["all"]).ranks:
            raise InputError(problems[0])
        if unexplained and fail_if_all:
            problems.append(f"{name_ranks(unexplained)}: not counted, since not probed yet")
        for problem in problems[:10]:
            warn(problem)
