"""Asks the instance for its ended jobs and its nodes, as the workload of a replay."""

import json
import math
from functools import lru_cache
from typing import TYPE_CHECKING

from fluxres.cli.instance import graph_in
from fluxres.client import Client
from fluxres.messages.sched import History, PastJob
from fluxres.model import IdSet, decode_r
from fluxres.model.constraint import Constraint, decode_constraint
from fluxres.model.document import Field
from fluxres.model.jobspec import Demand
from fluxres.model.sources import known_ranks
from fluxres.sched.queue import Job
from fluxres.sched.replay.workload import Entry, Workload

if TYPE_CHECKING:
    from fluxres.model.graph import Graph


def read_history(since: float | None, until: float | None) -> "tuple[Workload, Graph | None]":
    workload = Workload()
    with Client() as client:
        jobs = [job for page in client.call_stream(History(since, until)) for job in page.jobs]
        status = client.rpc("resource.status", {"drains": False})
        graph, _ = graph_in(client.rpc("resource.graph"))
    resources = decode_r(status["R"])
    usable = known_ranks(resources) - IdSet.parse(status["exclude"])
    workload.machine = resources.select(usable) if usable else None
    workload.start = math.floor(min((job.t_submit for job in jobs), default=0))
    for job in jobs:
        if job.run_s is None:
            workload.skip("it ended without having run", f"job {job.id}")
    workload.set_entries(_entry(job, workload.start) for job in jobs if job.run_s is not None)
    return workload, graph


def _entry(past: PastJob, start: float) -> Entry:
    amounts = past.slots, past.cores, past.gpus, past.memory_bytes, past.nodes, past.exclusive
    demand = Demand(*amounts, _constraint(past.constraints))
    who = past.userid, past.t_submit - start, past.queue, past.preemptible
    job = Job(0, demand, past.duration_s, past.urgency, *who)
    return Entry(job, past.run_s or 0.0, past.result, past.id, past.wait_s, past.account)


@lru_cache(4096)
def _constraint(text: str) -> Constraint:
    return decode_constraint(Field(json.loads(text)))
