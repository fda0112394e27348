"""Makes the jobspec that a command and its options ask for."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fluxres.client.jobs import inheritance
from fluxres.client.jobs import options as read
from fluxres.client.jobs.options import Options, count
from fluxres.model.constraint import Constraint
from fluxres.model.errors import InputError, located, quote
from fluxres.model.jobspec import MAX_ATTEMPTS, Demand, Jobspec, encode_jobspec
from fluxres.model.pools import parse_wants, wants_of
from fluxres.model.shell_options import PerResource, ShellOptions, Stream
from fluxres.model.templates import check_path
from fluxres.wire.message import Json


class _Layout(NamedTuple):
    """The resources to ask for, and how tasks are laid on them."""

    demand: Demand
    tasks: int
    per_resource: PerResource | None = None


def build_jobspec(command: Sequence[str], options: Options) -> Json:
    """A bad option raises InputError. What only the instance can judge is left to it."""
    layout, environment = _layout_of(options), environment_of(options)
    buffer = "none" if options.unbuffered else ""
    dependencies = options.read_all("dependency", read.dependencies)
    dependencies.append(options.read("begin_time", read.begin_time, []))
    spec = Jobspec(
        demand=layout.demand._replace(
            constraint=Constraint("and", tuple(options.read_all("requires", read.constraint)))
        ),
        command=tuple(command),
        tasks=layout.tasks,
        duration_s=options.read("time_limit", read.time_limit, 0.0),
        cwd=inheritance.working_folder(options.read("cwd", read.path, "")),
        environment=environment.variables,
        name=options.job_name or "",
        output=options.read("output", _job_path, ""),
        error=options.read("error", _job_path, ""),
        label_io=options.label_io,
        pools=wants_of(pair for wants in options.read_all("pool", parse_wants) for pair in wants),
        queue=(options.queue or "").strip(),
        bank=(options.bank or "").strip(),
        dependencies=tuple(one for some in dependencies for one in some),
        requeue=options.read("requeue", count(0, MAX_ATTEMPTS), 0),
        retry=options.read("retry", count(0, MAX_ATTEMPTS), 0),
        umask=inheritance.umask(),
        grace_s=options.read("grace", read.duration, None),
        files=tuple(options.read_all("add_file", read.job_file)),
        options=ShellOptions(
            stdout=Stream(buffer=buffer),
            stderr=Stream(buffer=buffer),
            stdin=options.read("input", _job_path, ""),
            per_resource=layout.per_resource,
            rlimits=_rlimits_of(options),
            warning=options.read("signal", read.warning_signal, None),
            exit_on_error=options.exit_on_error,
            env_expand=environment.templates,
        ),
    )
    return _with_raw_keys(encode_jobspec(spec), options)


def _job_path(value: str | os.PathLike[str]) -> str:
    return check_path(read.path(value))


def _rlimits_of(options: Options) -> Mapping[str, int]:
    with located("--rlimit"):
        return inheritance.rlimits(read.several(options.rlimit))


def environment_of(options: Options) -> inheritance.Environment:
    environment = inheritance.Environment()
    if isinstance(options.env, Mapping):
        environment.variables = dict(options.env)
    else:
        options.read_all("env", environment.apply)
    return environment


def _layout_of(options: Options) -> _Layout:
    if options.resources_shape is not None or options.resources_json is not None:
        return _by_shape(options)
    nodes = options.read("nodes", count(1), 0)
    if options.exclusive and not nodes:
        raise InputError("--exclusive takes whole nodes: say how many, with -N")
    per_node = options.read("tasks_per_node", count(1), 0)
    by_resource = options.cores, options.tasks_per_core, options.gpus_per_node
    by_task = options.ntasks, options.cores_per_task, options.gpus_per_task
    is_by_resource = any(value is not None for value in by_resource)
    is_by_task = any(value is not None for value in by_task)
    if not (is_by_resource or per_node):
        return _by_task(options, nodes, options.read("ntasks", count(1), 0))
    if not is_by_task:
        return _by_resource(options, nodes, per_node)
    if is_by_resource or options.ntasks is not None or not nodes:
        raise InputError(
            "-n, -c and -g count by task, and --cores, --tasks-per-node, --tasks-per-core and "
            "--gpus-per-node by resource: use one kind"
        )
    return _by_task(options, nodes, nodes * per_node)  # As Slurm's users write it.


def _by_shape(options: Options) -> _Layout:
    """Each slot gets a task."""
    sizes = options[: Options._fields.index("resources_json") + 1]
    if sum(value is not None and value is not False for value in sizes) > 1:
        raise InputError("a shape gives all the counts: leave out -N, -n and their like")
    demand = options.read("resources_json", read.resources_in, Demand())
    demand = options.read("resources_shape", read.shape, demand)
    return _Layout(demand._replace(memory_bytes=options.read("mem", read.size, 0)), demand.slots)


def _by_task(options: Options, nodes: int, ntasks: int) -> _Layout:
    if nodes > (tasks := ntasks or nodes or 1):
        raise InputError(f"-N {nodes} is more than -n {tasks}: each node needs a task")
    demand = Demand(
        slots=math.ceil(tasks / nodes) * nodes if nodes else tasks,
        cores=options.read("cores_per_task", count(1), 1),
        gpus=options.read("gpus_per_task", count(0), 0),
        memory_bytes=options.read("mem", read.size, 0),
        nodes=nodes,
        exclusive=options.exclusive or bool(nodes and not ntasks),
    )
    return _Layout(demand, tasks)


def _by_resource(options: Options, nodes: int, per_node: int) -> _Layout:
    """With -N, each node is one slot. Without, each core is."""
    cores, gpus = options.read("cores", count(1), 0), options.read("gpus_per_node", count(0), 0)
    per_core = options.read("tasks_per_core", count(1), 0)
    if per_node and per_core:
        raise InputError("--tasks-per-node and --tasks-per-core both count the tasks: give one")
    if not nodes and (gpus or not cores):
        raise InputError("say how many nodes, with -N" + ("" if gpus else ", or give --cores"))
    if nodes and cores % nodes:
        raise InputError(f"--cores {cores} is no multiple of -N {nodes}: each node gets as many")
    slot_cores = cores // nodes if nodes and cores else 1
    memory_bytes = options.read("mem", read.size, 0)
    if memory_bytes and ((per_node and not nodes) or (per_core and not cores)):
        raise InputError("--mem is for each task, and these flags leave their number open: use -n")
    demand = Demand(
        slots=nodes or cores,
        cores=slot_cores,
        gpus=gpus,
        memory_bytes=memory_bytes * (per_node or per_core * slot_cores or 1),
        nodes=nodes,
        exclusive=options.exclusive or not cores,
    )
    per = PerResource("node", per_node) if per_node else PerResource("core", per_core)
    return _Layout(demand, demand.slots, per if per.tasks else None)


def _with_raw_keys(jobspec: Json, options: Options) -> Json:
    """Apply the options that name a key of the jobspec themselves."""
    if options.taskmap is not None:
        scheme, colon, value = options.taskmap.strip().partition(":")
        set_shell_option(
            jobspec, "taskmap", {"scheme": scheme} | ({"value": value} if colon else {})
        )
    options.read_all("setopt", lambda text: set_shell_option(jobspec, *read.key_and_value(text)))
    options.read_all("setattr", lambda text: set_attribute(jobspec, *read.key_and_value(text)))
    return jobspec


def set_shell_option(jobspec: Json, key: str, value: object) -> None:
    set_attribute(jobspec, f"shell.options.{key}", value)


def attribute_path(key: str) -> str:
    """A key lies under attributes.system, unless it says otherwise."""
    if key.startswith((".", "user.", "system.")):
        return f"attributes.{key.removeprefix('.')}"
    return key if key.startswith("attributes.") else f"attributes.system.{key}"


def set_attribute(jobspec: Json, key: str, value: object) -> None:
    *parents, last = names = attribute_path(key).split(".")
    if not all(names):
        raise InputError(f"the key {quote('.'.join(names))} has an empty part: write KEY=VALUE")
    table = jobspec
    for name in parents:
        if not isinstance(table := table.setdefault(name, {}), dict):
            raise InputError(f"cannot set {quote(key)}: {quote(name)} is a value, and has no keys")
    table[last] = value
