"""When the jobs at the front of the queue may start, if every job runs to its limit. No I/O.

It only counts cores and GPUs, and takes jobs in order of priority. A scheduler's own estimate is
better, but most give one for the first job at most.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from fluxres.model.resources import ResourceSet
from fluxres.modules.job_manager.job import Job

MAX_JOBS = 1000  # Of those that wait, only the oldest so many get an estimate.
_MAX_GROUPS = 8

_End = tuple[float, float, float]  # When a job ends, and the cores and GPUs that it then frees.


def estimates(
    waiting: Iterable[Job], grants: Mapping[int, ResourceSet], up: ResourceSet, now: float
) -> dict[int, float]:
    """By job. Jobs that require the same nodes are a group, and each group is taken by itself."""
    if not any(grant.expiration for grant in grants.values()):
        return {}
    groups: dict[str, list[Job]] = {}
    for job in sorted(islice(waiting, MAX_JOBS), key=lambda job: -(job.priority or 0)):
        groups.setdefault(job.submission.constraints, []).append(job)
    found: dict[int, float] = {}
    for jobs in islice(groups.values(), _MAX_GROUPS):
        nodes = up.select(jobs[0].submission.demand.constraint.ranks_in(up))
        found.update(_starts(jobs, nodes, list(_ends(grants.values(), nodes)), now))
    return found


def _ends(grants: Iterable[ResourceSet], nodes: ResourceSet) -> Iterator[_End]:
    for grant in grants:
        if share := len(grant.ranks & nodes.ranks) / grant.nnodes:
            yield grant.expiration or math.inf, grant.ncores * share, grant.ngpus * share


def _starts(
    jobs: Sequence[Job], nodes: ResourceSet, ends: list[_End], now: float
) -> Iterator[tuple[int, float]]:
    all_cores, all_gpus, time = nodes.ncores, nodes.ngpus, now
    cores = all_cores - sum(end[1] for end in ends)
    gpus = all_gpus - sum(end[2] for end in ends)
    heapq.heapify(ends)
    for job in jobs if all_cores else ():
        asked = job.submission
        whole = asked.nodes / nodes.nnodes if asked.exclusive else 0  # Its share of the nodes.
        its_cores = max(asked.slots * asked.cores, all_cores * whole)
        its_gpus = max(asked.slots * asked.gpus, all_gpus * whole)
        if its_cores > all_cores or its_gpus > all_gpus:
            continue  # It waits for nodes that are down.
        while ends and (cores < its_cores - 0.01 or gpus < its_gpus - 0.01):
            end, more_cores, more_gpus = heapq.heappop(ends)
            time, cores, gpus = max(time, end), cores + more_cores, gpus + more_gpus
        if time == math.inf:
            return
        if time > now:
            yield job.id, time
        heapq.heappush(ends, (time + (asked.duration_s or math.inf), its_cores, its_gpus))
        cores, gpus = cores - its_cores, gpus - its_gpus
