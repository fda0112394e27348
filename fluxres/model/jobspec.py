"""Version 1 jobspec (RFC 25).

What fluxres adds, such as memory, stands under `attributes.system.fluxres`. A key that fluxres
would have to ignore is refused, except under `attributes.user` and under `job` and `scheduler` in
`attributes.system`, which are free-form.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fluxres.model.constraint import Constraint, decode_constraint
from fluxres.model.document import Field
from fluxres.model.errors import brief
from fluxres.model.jobfiles import JobFile, decode_files, encode_files
from fluxres.model.jobspec_fields import MAX_COUNT as MAX_COUNT
from fluxres.model.jobspec_fields import (
    known_keys,
    os_text,
    path_template,
    positive_count,
    variables,
)
from fluxres.model.pools import Wants, decode_wants
from fluxres.model.shell_options import (
    PerResource,
    ShellOptions,
    Stream,
    decode_options,
    encode_options,
    given,
)

MAX_ATTEMPTS = 1000
MAX_GRACE_S = 3600.0

_SYSTEM_KEYS = (
    *("duration", "cwd", "environment", "constraints", "queue", "dependencies"),
    *("job", "scheduler", "shell", "files", "bank", "project", "fluxres"),
)
_OUR_KEYS = (
    *("memory", "output", "error", "label_io", "pools", "requeue", "retry", "umask", "grace"),
    *("pty_size", "keep_going"),
)
_VERTEX_KEYS = ("type", "count", "label", "unit")


class Demand(NamedTuple):
    """What a job asks a scheduler for: `slots` slots, each of which lies within one rank."""

    slots: int = 1
    cores: int = 1  # Cores, GPUs and memory are for each slot.
    gpus: int = 0
    memory_bytes: int = 0
    nodes: int = 0  # The number of ranks, each with equally many slots. 0 means any number.
    exclusive: bool = False  # Whether the job takes all cores, GPUs and memory of its ranks.
    constraint: Constraint = Constraint()


class Dependency(NamedTuple):
    """RFC 26. The job manager judges the scheme."""

    scheme: str
    value: str = ""


class Jobspec(NamedTuple):
    demand: Demand
    command: tuple[str, ...]
    tasks: int = 1  # One to a slot. Some slots may stay empty. `options.per_resource` overrides it.
    duration_s: float = 0.0  # 0 for no limit.
    cwd: str = ""
    environment: Mapping[str, str] = {}
    name: str = ""
    output: str = ""  # --output. Read `stdout`, which takes the shell options into account.
    label_io: bool = False
    pools: Wants = ()
    error: str = ""  # --error. Read `stderr`.
    queue: str = ""
    dependencies: tuple[Dependency, ...] = ()
    requeue: int = 0  # How many times the job runs again after a node of it failed.
    retry: int = 0  # How many times it runs again after it failed by itself.
    umask: int | None = None  # None for the broker's.
    grace_s: float | None = None  # From SIGTERM to SIGKILL. None for the site's default.
    pty_size: tuple[int, int] = (24, 80)  # The rows and columns that a terminal starts with.
    options: ShellOptions = ShellOptions()
    files: tuple[JobFile, ...] = ()
    bank: str = ""  # This and the next are labels, which listings show.
    project: str = ""
    keep_going: bool = False  # As it was asked for. Read `keeps_going`.

    @property
    def is_instance(self) -> bool:
        """Whether its tasks are the brokers of a child instance, as those of a batch job are."""
        is_one_a_node = self.options.per_resource == PerResource("node")
        return self.command[:2] in (("fluxres", "nest"), ("flux", "broker")) and is_one_a_node

    @property
    def keeps_going(self) -> bool:
        """Whether it outlives the loss of a node other than its first, as Flux's batch jobs do."""
        return self.is_instance and (self.keep_going or self.command[0] == "flux")

    @property
    def stdout(self) -> Stream:
        path, label, buffer = self.options.stdout
        return Stream(_with_decimal_id(self.output) or path, label or self.label_io, buffer)

    @property
    def stderr(self) -> Stream:
        """Without a path of its own, stderr goes where stdout does."""
        path, label, buffer = self.options.stderr
        path = _with_decimal_id(self.error) or path
        if not (path or self.options.stderr_apart):
            path, label = self.stdout.path, label or self.stdout.label
        return Stream(path, label or self.label_io, buffer)


def _with_decimal_id(path: str) -> str:
    """{{id}} is the id as the submitter prints it: F58 for Flux's commands, decimal for ours."""
    return path.replace("{{id}}", "{id}")


def encode_jobspec(spec: Jobspec) -> dict[str, Any]:
    demand = spec.demand
    inside = [{"type": "core", "count": demand.cores}]
    inside += [{"type": "gpu", "count": demand.gpus}] if demand.gpus else []
    top = {
        "type": "slot",
        "count": demand.slots // (demand.nodes or 1),
        "label": "task",
        "with": inside,
    }
    if demand.nodes:
        top = {"type": "node", "count": demand.nodes, "exclusive": demand.exclusive, "with": [top]}
    ours = {
        "memory": demand.memory_bytes,
        "output": spec.output,
        "error": spec.error,
        "label_io": spec.label_io,
        "pools": dict(spec.pools),
        "requeue": spec.requeue,
        "retry": spec.retry,
        "keep_going": spec.keep_going,
        "pty_size": spec.options.pty and list(spec.pty_size),
    }
    may_be_zero = {"umask": spec.umask, "grace": spec.grace_s}
    options = encode_options(spec.options)
    system = {
        "cwd": spec.cwd,
        "environment": dict(spec.environment),
        "constraints": demand.constraint != Constraint() and demand.constraint.to_json(),
        "job": spec.name and {"name": spec.name},
        "queue": spec.queue,
        "dependencies": [dependency._asdict() for dependency in spec.dependencies],
        "files": encode_files(spec.files),
        "bank": spec.bank,
        "project": spec.project,
        "shell": options and {"options": options},
        "fluxres": given(ours) | {k: v for k, v in may_be_zero.items() if v is not None},
    }
    count = {"per_slot": 1} if spec.tasks == demand.slots else {"total": spec.tasks}
    return {
        "version": 1,
        "resources": [top],
        "tasks": [{"command": list(spec.command), "slot": "task", "count": count}],
        "attributes": {"system": {"duration": spec.duration_s} | given(system)},
    }


def decode_demand(document: object) -> tuple[Demand, float]:
    """What a scheduler needs of a jobspec: the demand and the duration. It reads nothing else."""
    root = Field(document, "jobspec")
    if (version := root.get("version")).expect(int) != 1:
        version.fail(f"{brief(version.value)} is not known: only version 1 can be read")
    system = root.get("attributes").get("system")
    demand = _decode_resources(_only(root.get("resources")))._replace(
        memory_bytes=system.get("fluxres", {}).get("memory", 0).count(),
        constraint=decode_constraint(system.get("constraints", {})),
    )
    return demand, system.get("duration", 0).number()


def decode_jobspec(document: object) -> Jobspec:
    """A fault raises InputError, naming its key."""
    demand, duration_s = decode_demand(document)
    root = known_keys(Field(document, "jobspec"), ("version", "resources", "tasks", "attributes"))
    attributes = known_keys(root.get("attributes"), ("system", "user"))
    system = known_keys(attributes.get("system"), _SYSTEM_KEYS)
    ours = known_keys(system.get("fluxres", {}), _OUR_KEYS)
    task = known_keys(_only(root.get("tasks")), ("command", "slot", "count"))
    options = decode_options(known_keys(system.get("shell", {}), ("options",)).get("options", {}))
    umask, grace = ours.get("umask", None), ours.get("grace", None)
    spec = Jobspec(
        demand=demand,
        command=_decode_command(task.get("command")),
        tasks=_decode_task_count(task.get("count"), demand),
        duration_s=duration_s,
        cwd=os_text(system.get("cwd", "")),
        environment=variables(system.get("environment", {})),
        name=os_text(system.get("job", {}).get("name", "")),
        output=_decode_our_path(ours.get("output", ""), options.stdout),
        label_io=ours.get("label_io", False).expect(bool),
        pools=decode_wants(ours.get("pools", {})),
        error=_decode_our_path(ours.get("error", ""), options.stderr),
        queue=system.get("queue", "").text(),
        dependencies=tuple(map(_decode_dependency, system.get("dependencies", []).items())),
        requeue=_up_to(ours.get("requeue", 0), MAX_ATTEMPTS),
        retry=_up_to(ours.get("retry", 0), MAX_ATTEMPTS),
        umask=None if umask.value is None else _up_to(umask, 0o777),
        grace_s=None if grace.value is None else _decode_grace(grace),
        pty_size=_decode_pty_size(ours.get("pty_size", [24, 80])),
        options=options,
        files=decode_files(system.get("files", {})),
        bank=system.get("bank", "").text(),
        project=system.get("project", "").text(),
        keep_going=ours.get("keep_going", False).expect(bool),
    )
    if spec.keep_going and not spec.is_instance:
        ours.get("keep_going").fail("only a batch job can outlive a node: leave it out")
    return spec


def _only(array: Field) -> Field:
    if len(items := list(array.items())) != 1:
        array.fail(f"version 1 takes exactly one item here, and there are {len(items)}")
    return items[0]


def _up_to(field: Field, most: int) -> int:
    if (count := field.count()) > most:
        field.fail(f"{count} is out of range: use 0 to {most}")
    return count


def _decode_command(command: Field) -> tuple[str, ...]:
    words = [command] if isinstance(command.value, str) else list(command.items())
    if not words or not words[0].text():
        command.fail("it is empty: name a program")
    return tuple(map(os_text, words))


def _decode_our_path(field: Field, in_options: Stream) -> str:
    if field.value and in_options.path:
        field.fail("the shell options name a file for this stream too: name only one")
    return path_template(field)


def _decode_dependency(entry: Field) -> Dependency:
    scheme = known_keys(entry, ("scheme", "value")).get("scheme").text()
    value = entry.get("value", "")
    return Dependency(
        scheme, str(value.value) if type(value.value) in (int, float) else value.text()
    )


def _decode_grace(field: Field) -> float:
    if (grace_s := field.number()) > MAX_GRACE_S:
        field.fail(f"{grace_s:g} s is too long: use 0 to {MAX_GRACE_S:g}")
    return grace_s


def _decode_pty_size(field: Field) -> tuple[int, int]:
    if len(size := [_up_to(item, 2**16 - 1) for item in field.items()]) != 2:
        field.fail("write [ROWS, COLUMNS]")
    return size[0], size[1]


def _vertex(vertex: Field, *more_keys: str) -> Field:
    """A slot, core or GPU. Each is always the job's alone."""
    known_keys(vertex, (*_VERTEX_KEYS, "exclusive", *more_keys))
    if vertex.get("unit", "").text():
        vertex.get("unit").fail("slots, cores and GPUs are counted whole: leave it out")
    if not vertex.get("exclusive", True).expect(bool):
        vertex.get("exclusive").fail("slots, cores and GPUs are never shared: leave it out")
    return vertex


def _decode_resources(top: Field) -> Demand:
    nodes, slot = 0, top
    if top.get("type").text() == "node":
        known_keys(top, (*_VERTEX_KEYS, "with", "exclusive"))
        nodes, slot = positive_count(top.get("count")), _only(top.get("with"))
    if slot.get("type").text() != "slot":
        slot.get("type").fail("version 1 takes a slot here, or at the top, a node with a slot")
    counts: dict[str, int] = {}
    for vertex in _vertex(slot, "with").get("with").items():
        if (kind := vertex.get("type").text()) not in ("core", "gpu") or kind in counts:
            vertex.get("type").fail("a slot takes 'core' once, and may take 'gpu' once")
        counts[kind] = positive_count(_vertex(vertex).get("count"))
    if "core" not in counts:
        slot.get("with").fail("a slot needs cores: add them")
    return Demand(
        slots=positive_count(slot.get("count")) * (nodes or 1),
        cores=counts["core"],
        gpus=counts.get("gpu", 0),
        nodes=nodes,
        exclusive=bool(nodes) and top.get("exclusive", False).expect(bool),
    )


def _decode_task_count(count: Field, demand: Demand) -> int:
    if count.value == {"per_slot": 1}:
        return demand.slots
    if list(count.expect(dict)) != ["total"]:
        count.fail('version 1 takes {"per_slot": 1} or {"total": N}')
    if not demand.nodes <= (total := positive_count(count.get("total"))) <= demand.slots:
        count.fail(f"the total must be from {demand.nodes or 1} to the {demand.slots} slots")
    return total
