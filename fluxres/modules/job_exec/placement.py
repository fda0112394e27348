"""Which of a job's tasks run on which rank. Jobs come in streams of equal ones, so this caches."""

import functools
import json
from typing import NamedTuple

from fluxres.messages.exec import Start
from fluxres.model.allocation import Share, count_tasks, divide, shares
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Demand, Jobspec, decode_jobspec
from fluxres.model.nodes import Nodes
from fluxres.model.rformat import decode_r
from fluxres.model.shell_options import PerResource
from fluxres.model.taskmap import task_map, tasks_on
from fluxres.wire import typed


class NodePart(NamedTuple):
    """A job's part on one of its ranks."""

    number: int  # Among the job's nodes.
    rank: int
    host: str
    share: Share
    task_numbers: list[int]
    tasks: list[Share]


class Placement:
    def __init__(
        self, grant_json: bytes, demand: Demand, tasks: int, per: PerResource | None, stride: int
    ) -> None:
        grant = decode_r(json.loads(grant_json.rstrip(b"\0")))
        self._demand, self._per, self._shares = demand, per, shares(grant)
        self._nodes: Nodes = grant.nodes
        self.counts = count_tasks(demand, tasks, self._shares, per)
        self._parts: dict[int, NodePart] = {}
        self.ranks, self.size = IdSet(self.counts), sum(self.counts.values())
        self.nnodes = len(self._shares)
        self._node_numbers = {rank: number for number, rank in enumerate(self.counts)}
        self.task_map = task_map(list(self.counts.values()), stride)

    @functools.cached_property
    def hosts(self) -> list[str]:
        return list(self._nodes.hosts_of(self.ranks))

    def part(self, rank: int) -> NodePart:
        if rank not in self._parts:
            index, share = self._node_numbers[rank], self._shares[rank]
            tasks = divide(self._demand, share, self.counts[rank], self._per)
            host, numbers = self._nodes.host_of(rank), tasks_on(self.task_map, index)
            self._parts[rank] = NodePart(index, rank, host, share, numbers, tasks)
        return self._parts[rank]


_placement = functools.lru_cache(maxsize=1024)(Placement)


@functools.lru_cache(maxsize=16)
def _jobspec(text: str) -> Jobspec:
    return decode_jobspec(json.loads(text))


def place(start: Start) -> tuple[Jobspec, Placement]:
    """Raises ValueError if the jobspec or R cannot be used."""
    spec, execution = _jobspec(start.jobspec), start.R.get("execution", {})
    timeless = start.R | {"execution": execution | {"starttime": 0, "expiration": 0}}
    timeless.pop("scheduling", None)
    per = PerResource("node") if start.brokers else spec.options.per_resource
    stride = spec.options.cyclic
    return spec, _placement(typed.encode(timeless), spec.demand, spec.tasks, per, stride)
