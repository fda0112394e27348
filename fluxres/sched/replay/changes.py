"""Turns a resource eventlog, ours or Flux's, into what happens to the machine during a replay."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from fluxres.model import Hostlist, IdSet, InputError, ResourceSet
from fluxres.model.document import Field
from fluxres.model.errors import located
from fluxres.model.eventlog import Event
from fluxres.model.idset import EMPTY
from fluxres.model.nodes import Nodes
from fluxres.sched.replay.workload import more_nodes

_FIRST_DATE_S = 1e8  # A smaller timestamp counts from the start of the workload.


class Change(NamedTuple):
    time: float
    kind: Literal["drain", "fail", "restore", "grow", "window"]
    ranks: IdSet
    span: tuple[float, float] = (0.0, 0.0)  # A window's start and end.
    users: tuple[int, ...] = ()  # Those for whom a window is a reservation.


class Timeline:
    """`machine` has every rank that there will ever be, and `late` those that come by growth."""

    def __init__(self, machine: ResourceSet, start: float = 0.0) -> None:
        self.machine, self.late = machine, EMPTY
        self.changes: list[Change] = []
        self._start = start
        self._named = Nodes()  # The log's own ranks, by its latest `restart`.
        self._drained = self._offline = self._seen = EMPTY

    def read(self, lines: Iterable[str]) -> None:
        events = []
        for place, line in enumerate(lines, 1):
            if line.strip() and not line.lstrip().startswith("#"):
                with located(f"line {place}"):
                    events.append((place, Event.decode(line)))
        # Our logs say when a rank is usable again. In Flux's, that follows from the other events.
        says_up = any(event.name == "up" for _, event in events)
        canceled = {str(e.context.get("id")) for _, e in events if e.name == "maintenance-cancel"}
        for place, event in sorted(events, key=lambda item: item[1].timestamp):
            is_moot = event.name == "maintenance-add" and str(event.context.get("id")) in canceled
            if not (is_moot or (says_up and event.name in ("undrain", "online"))):
                with located(f"line {place}"):
                    self._apply(self._time(event.timestamp), event.name, Field(event.context))

    def _time(self, timestamp: float) -> float:
        if timestamp < _FIRST_DATE_S:
            return timestamp
        if not self._start:
            mend = "add '; UnixStartTime: N' to it, or give the events in seconds from its start"
            raise InputError(f"the event has a date, and the workload has none: {mend}")
        return max(timestamp - self._start, 0.0)

    def _apply(self, time: float, name: str, context: Field) -> None:
        if name in ("restart", "truncate"):
            hosts = Hostlist.parse(context.get("nodelist", "").text())
            self._named = Nodes(IdSet.parse(context.get("ranks", "").text()), hosts)
        elif name == "join":
            self._join(time, context)
        elif name == "maintenance-add":
            start, end = (self._time(context.get(key).number()) for key in ("start", "end"))
            if end > max(start, time):
                users = tuple(user.count() for user in context.get("users", []).items())
                ranks = self._ranks(context)
                self.changes.append(Change(time, "window", ranks, (start, end), users))
        elif name in ("drain", "down"):
            self._drained |= (ranks := self._ranks(context))
            is_stop = context.get("stop", False).expect(bool)
            self.changes.append(Change(time, "fail" if is_stop else "drain", ranks))
        elif name in ("offline", "remove"):
            self._offline |= (ranks := self._ranks(context))
            self.changes.append(Change(time, "fail", ranks))
        elif name in ("undrain", "online", "up"):
            self._restore(time, name, self._ranks(context))

    def _restore(self, time: float, name: str, ranks: IdSet) -> None:
        before = self._drained | self._offline
        self._drained -= EMPTY if name == "online" else ranks
        self._offline -= EMPTY if name == "undrain" else ranks
        if restored := before - self._drained - self._offline:
            self.changes.append(Change(time, "restore", restored))

    def _join(self, time: float, context: Field) -> None:
        """Hosts that the machine has are absent until now. The others are added to it."""
        hosts = Hostlist.parse(context.get("nodelist").text()).unique()
        if unknown := hosts.without(self.machine.hosts):
            self.machine = self.machine.updated(more_nodes(self.machine, unknown))
        ranks = self.machine.nodes.ranks_of(hosts)
        self._restore(time, "online", ranks)
        if new := ranks - self._seen:
            self.late, self._seen = self.late | new, self._seen | new
            self.changes.append(Change(time, "grow", new))

    def _ranks(self, context: Field) -> IdSet:
        """An event's ranks are found by host name if the machine has such hosts, else by number."""
        nodes, ids = self.machine.nodes, IdSet.parse(context.get("idset", "").text(), strict=False)
        hosts = Hostlist.parse(context.get("nodelist", "").text())
        if not hosts and ids <= self._named.ranks:
            hosts = self._named.hosts_of(ids)
        if not (ids or hosts):
            context.get("idset")  # This raises if the event names no rank at all.
        is_by_host = len(nodes.ranks_of(hosts)) == len(ids) and not hosts.without(nodes.hosts)
        ranks = nodes.resolve(str(hosts if hosts and (is_by_host or not ids) else ids))
        self._seen |= ranks
        return ranks
