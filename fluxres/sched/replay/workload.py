"""The jobs of a replay, and the machine that they run on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from fluxres.model import Hostlist, IdSet, InputError, ResourceSet, rankmap
from fluxres.model.errors import count_of
from fluxres.model.fit import shortfall
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import Nodes
from fluxres.sched.queue import Job
from fluxres.sched.state import Result

MAX_JOBS = 5_000_000
MAX_NODES = 1_000_000


class Entry(NamedTuple):
    """A job as a scheduler will see it, and what only the log knows."""

    job: Job
    run_s: float
    result: Result
    number: int  # Its id in the log.
    wait_s: float = -1.0  # How long it really waited, if that is known.
    account: str = ""


@dataclass
class Skipped:
    """The jobs that cannot be used for one reason."""

    count: int
    first: str  # Where the first of them is, such as "line 35".


@dataclass
class Workload:
    """Times count from `start`. The entries are in the order of submission, with ids from 1."""

    entries: list[Entry] = field(default_factory=list)
    machine: ResourceSet | None = None
    start: float = 0.0  # Seconds since the epoch, or 0 if the log does not say.
    skipped: dict[str, Skipped] = field(default_factory=dict)  # By reason.

    def skip(self, reason: str, place: str) -> None:
        self.skipped.setdefault(reason, Skipped(0, place)).count += 1

    def set_entries(self, entries: Iterable[Entry]) -> None:
        """Put the jobs in order, and number them. Their own ids are not looked at."""
        ordered = sorted(entries, key=lambda entry: entry.job.t_submit)
        self.entries = [
            entry if entry.job.id == id_ else entry._replace(job=entry.job._replace(id=id_))
            for id_, entry in enumerate(ordered, 1)
        ]

    def keep_what_fits(self, machine: ResourceSet) -> None:
        """Skip the jobs that an instance on this machine would refuse."""
        demands = {entry.job.demand for entry in self.entries}
        lacks: dict[Demand, str] = {d: why for d in demands if (why := shortfall(d, machine))}
        if lacks:
            for entry in self.entries:
                if lack := lacks.get(entry.job.demand):
                    self.skip("too large for the machine", f"job {entry.number}: {lack}")
            self.set_entries(entry for entry in self.entries if entry.job.demand not in lacks)

    def describe_skipped(self) -> list[str]:
        return [
            f"left out {count_of(some.count, 'job')}: {reason} (first: {some.first})"
            for reason, some in self.skipped.items()
        ]


def more_nodes(machine: ResourceSet, hosts: Hostlist) -> ResourceSet:
    """New ranks with these names, each like the machine's commonest kind of node."""
    if machine.nnodes + len(hosts) > MAX_NODES:
        raise InputError(f"a replay may have up to {MAX_NODES} nodes: add fewer")
    kinds = rankmap.cross(machine.shapes, machine.ranks_by_properties())
    rank = max((ranks for _, _, ranks in kinds), key=len).first
    like, first = machine.select(IdSet([rank])), machine.ranks.last + 1
    ranks = IdSet.from_ranges([(first, first + len(hosts) - 1)])
    return machine._replace(
        nodes=Nodes(ranks, hosts),
        shapes=dict.fromkeys(like.shapes, ranks),
        memory=dict.fromkeys(like.memory, ranks),
        properties=dict.fromkeys(like.properties, ranks),
    )
