"""Turns a jobspec and a grant into what the job log stores of them. No I/O."""

import json
import os

from msgspec.structs import replace

from fluxres.config.policy import QueuePolicy
from fluxres.model.constraint import Constraint
from fluxres.model.errors import InputError
from fluxres.model.jobspec import Demand, Jobspec
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.model.templates import MAX_NAME_CHARS
from fluxres.modules.job_manager import depend
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.blobs import blob_of
from fluxres.store.events import Blob
from fluxres.wire.message import Json


def summarize(spec: Jobspec, queue: QueuePolicy, base: ev.Submission) -> ev.Submission:
    """`base`, with what the jobspec says."""
    demand, constraint = spec.demand, spec.demand.constraint
    if len(spec.name) > MAX_NAME_CHARS:
        raise InputError(f"a job's name may have {MAX_NAME_CHARS} characters: give a shorter one")
    if required := (*queue.requires, *_kept_from(demand, queue)):
        ours = Constraint("properties", required)
        constraint = ours if constraint == Constraint() else Constraint("and", (constraint, ours))
    return replace(
        base,
        name=spec.name,
        program=os.path.basename(spec.command[0])[:MAX_NAME_CHARS],
        queue=spec.queue,
        account=spec.bank[:MAX_NAME_CHARS],
        duration_s=spec.duration_s,
        tasks=_least_tasks(spec),
        per=spec.options.per_resource,
        slots=demand.slots,
        cores=demand.cores,
        gpus=demand.gpus,
        memory_bytes=demand.memory_bytes,
        nodes=demand.nodes,
        exclusive=demand.exclusive,
        constraints="{}" if constraint == Constraint() else json.dumps(constraint.to_json()),
        pools=spec.pools,
        dependencies=depend.describe_all(spec.dependencies, spec.name),
        requeue=spec.requeue,
        retry=spec.retry,
        keeps_going=spec.keeps_going,
    )


def _kept_from(demand: Demand, queue: QueuePolicy) -> list[str]:
    """The properties that a job's nodes must not have, since it does not need such nodes."""
    memory_bytes = demand.memory_bytes * (demand.slots // demand.nodes if demand.nodes else 1)
    return [
        f"^{kept.property}"
        for kept in queue.kept
        if demand.slots * demand.gpus < kept.min_gpus and memory_bytes < kept.min_memory_bytes
    ]


def _least_tasks(spec: Jobspec) -> int:
    """With tasks for each node or core, only the allocation tells their exact number."""
    demand, per = spec.demand, spec.options.per_resource
    if per is None:
        return spec.tasks
    return per.tasks * (demand.slots * demand.cores if per.type == "core" else demand.nodes or 1)


def split_environment(jobspec: Json) -> tuple[Blob, Blob]:
    """The jobspec without its environment, and the environment. Many jobs share the latter."""
    system = dict(jobspec["attributes"]["system"])
    environment = system.pop("environment", None) or {}
    rest = jobspec | {"attributes": jobspec["attributes"] | {"system": system}}
    return blob_of(rest), blob_of(environment)


def allocation_of(grant: ResourceSet, ntasks: int) -> ev.Allocation:
    return ev.Allocation(
        ranks=str(grant.ranks),
        nodelist=str(grant.hosts),
        nnodes=grant.nnodes,
        ncores=grant.ncores,
        ngpus=grant.ngpus,
        ntasks=ntasks,
        starttime=grant.starttime,
        expiration=grant.expiration,
        R=encode_r(grant),
    )
