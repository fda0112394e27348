"""The waiting jobs, in the order in which they should start."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from fluxres.model.jobspec import Demand
from fluxres.model.priority import split_priority

DEFAULT_PRIORITY = 16
NO_ATTRIBUTES: Mapping[str, Any] = MappingProxyType({})


class Job(NamedTuple):
    id: int
    demand: Demand
    duration_s: float = 0.0  # The time limit, or 0 for none.
    priority: int = DEFAULT_PRIORITY
    userid: int = 0
    t_submit: float = 0.0
    queue: str = ""
    preemptible: bool = False
    attributes: Mapping[str, Any] = NO_ATTRIBUTES  # Those of its jobspec. Jobs share this object.

    @property
    def cores(self) -> int:
        """How many cores it asks for in all."""
        demand = self.demand
        return demand.slots * demand.cores

    @property
    def urgency(self) -> int:
        return split_priority(self.priority)[0]

    @property
    def weight(self) -> float:
        """The rest of its priority, from 0 to 1."""
        return split_priority(self.priority)[1]

    def __hash__(self) -> int:
        return hash(self.id)


_Entry = tuple[int, int, Job]  # Sorts by priority and then by id.


class Lines:
    """Jobs that are alike stand in one line. Only the first of each line need be looked at."""

    def __init__(self, line_of: Callable[[Job], Hashable], entries: Iterable[_Entry]) -> None:
        self._line_of = line_of
        self._lines: dict[Hashable, list[_Entry]] = {}
        self._firsts: list[_Entry] = []
        for entry in sorted(entries):
            self.add(entry)

    def __len__(self) -> int:
        return len(self._firsts)

    def __iter__(self) -> Iterator[Job]:
        """The first of each line. If that job leaves meanwhile, the next one has its turn too."""
        return _walk(self._firsts)

    def firsts(self) -> list[Job]:
        return [entry[2] for entry in self._firsts]

    def first_like(self, job: Job) -> Job | None:
        return line[0][2] if (line := self._lines.get(self._line_of(job))) else None

    def add(self, entry: _Entry) -> None:
        line = self._lines.setdefault(self._line_of(entry[2]), [])
        insort(line, entry)
        if line[0] is entry:
            insort(self._firsts, entry)
            if len(line) > 1:
                _drop(self._firsts, line[1])

    def remove(self, entry: _Entry) -> None:
        line = self._lines[key := self._line_of(entry[2])]
        if line[0] is entry:
            _drop(self._firsts, entry)
            if len(line) == 1:
                del self._lines[key]
                return
            insort(self._firsts, line[1])
        _drop(line, entry)


_BY_NEEDS = attrgetter("demand", "duration_s")
_BY_NEEDS_AND_USER = attrgetter("demand", "duration_s", "userid")


class Queue:
    """Highest priority first, then lowest id. Jobs may be started during an iteration."""

    def __init__(self) -> None:
        self.users_differ = False  # Whether some users have a reservation.
        self._entries: dict[int, _Entry] = {}
        # Keeping jobs sorted is costly, so each order is kept only once a plugin has asked for it.
        self._all: list[_Entry] | None = None
        self._lines: dict[Callable[[Job], Hashable], Lines] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Job]:
        if self._all is None:
            self._all = sorted(self._entries.values())
        return _walk(self._all)

    def distinct(self) -> Iterator[Job]:
        """Iterate, but skip a job if one with the same demand and duration waits ahead of it.

        While there are reservations, that job must have the same user too.
        """
        return iter(self.lines(_BY_NEEDS_AND_USER if self.users_differ else _BY_NEEDS))

    def lines(self, line_of: Callable[[Job], Hashable]) -> Lines:
        """The jobs, grouped by a function. They are kept so from now on."""
        if (lines := self._lines.get(line_of)) is None:
            lines = self._lines[line_of] = Lines(line_of, self._entries.values())
        return lines

    def get(self, job_id: int) -> Job | None:
        return entry[2] if (entry := self._entries.get(job_id)) else None

    def add(self, job: Job) -> None:
        self._entries[job.id] = entry = -job.priority, job.id, job
        if self._all is not None:
            insort(self._all, entry)
        for lines in self._lines.values():
            lines.add(entry)

    def remove(self, job_id: int) -> Job:
        entry = self._entries.pop(job_id)
        if self._all is not None:
            _drop(self._all, entry)
        for lines in self._lines.values():
            lines.remove(entry)
        return entry[2]


def _walk(entries: list[_Entry]) -> Iterator[Job]:
    """Iterate over a sorted list that may change between steps."""
    at = 0
    while at < len(entries):
        entry = entries[at]
        yield entry[2]
        unmoved = at < len(entries) and entries[at] is entry
        at = at + 1 if unmoved else bisect_right(entries, entry)


def _drop(entries: list[_Entry], entry: _Entry) -> None:
    del entries[bisect_left(entries, entry)]
