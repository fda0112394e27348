"""Version 1 jobspec (RFC 25).

Version 1 has no resource type for memory, so what fluxres adds stands under
`attributes.system.fluxres`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fluxres.model.constraint import Constraint, decode_constraint
from fluxres.model.document import Field
from fluxres.model.errors import brief
from fluxres.model.pools import Wants, decode_wants

MAX_COUNT = 2**24


class Demand(NamedTuple):
    """What a job asks a scheduler for: `slots` slots, each of which lies within one rank."""

    slots: int = 1
    cores: int = 1  # Cores, GPUs and memory are for each slot.
    gpus: int = 0
    memory_bytes: int = 0
    nodes: int = 0  # The number of ranks, each with equally many slots. 0 means any number.
    exclusive: bool = False  # Whether the job takes all cores, GPUs and memory of its ranks.
    constraint: Constraint = Constraint()


class Jobspec(NamedTuple):
    demand: Demand
    command: tuple[str, ...]
    tasks: int = 1  # Each task takes one slot. Some slots may stay empty.
    duration_s: float = 0.0  # 0 for no limit.
    cwd: str = ""
    environment: Mapping[str, str] = {}
    name: str = ""
    output: str = ""  # A path in which {id} and {cc} are replaced.
    label_io: bool = False
    pools: Wants = ()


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
        "label_io": spec.label_io,
        "pools": dict(spec.pools),
    }
    system = {
        "cwd": spec.cwd,
        "environment": dict(spec.environment),
        "constraints": demand.constraint != Constraint() and demand.constraint.to_json(),
        "job": spec.name and {"name": spec.name},
        "fluxres": _given(ours),
    }
    count = {"per_slot": 1} if spec.tasks == demand.slots else {"total": spec.tasks}
    return {
        "version": 1,
        "resources": [top],
        "tasks": [{"command": list(spec.command), "slot": "task", "count": count}],
        "attributes": {"system": {"duration": spec.duration_s} | _given(system)},
    }


def _given(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}


def decode_jobspec(document: object) -> Jobspec:
    """Read a decoded jobspec. A fault raises an InputError that names its key."""
    root = Field(document, "jobspec")
    if (version := root.get("version")).expect(int) != 1:
        version.fail(f"{brief(version.value)} is not known: only version 1 can be read")
    system, task = root.get("attributes").get("system"), _only(root.get("tasks"))
    ours = system.get("fluxres", {})
    demand = _decode_resources(_only(root.get("resources")))._replace(
        memory_bytes=ours.get("memory", 0).count(),
        constraint=decode_constraint(system.get("constraints", {})),
    )
    command = task.get("command")
    words = [command] if isinstance(command.value, str) else list(command.items())
    if not words or not words[0].text():
        command.fail("it is empty: name a program")
    return Jobspec(
        demand,
        tuple(map(_os_text, words)),
        _decode_task_count(task.get("count"), demand),
        system.get("duration", 0).number(),
        _os_text(system.get("cwd", "")),
        _decode_environment(system.get("environment", {})),
        system.get("job", {}).get("name", "").text(),
        _os_text(ours.get("output", "")),
        ours.get("label_io", False).expect(bool),
        decode_wants(ours.get("pools", {})),
    )


def _only(array: Field) -> Field:
    if len(items := list(array.items())) != 1:
        array.fail(f"version 1 takes exactly one item here, and there are {len(items)}")
    return items[0]


def _count(field: Field) -> int:
    if not 0 < (count := field.count()) <= MAX_COUNT:
        field.fail(f"{count} is out of range: use 1 to {MAX_COUNT}")
    return count


def _decode_resources(top: Field) -> Demand:
    nodes, slot = 0, top
    if top.get("type").text() == "node":
        nodes, slot = _count(top.get("count")), _only(top.get("with"))
    if slot.get("type").text() != "slot":
        slot.get("type").fail("version 1 takes a slot here, or at the top, a node with a slot")
    counts: dict[str, int] = {}
    for vertex in slot.get("with").items():
        if (kind := vertex.get("type").text()) not in ("core", "gpu") or kind in counts:
            vertex.get("type").fail("a slot takes 'core' once, and may take 'gpu' once")
        counts[kind] = _count(vertex.get("count"))
    if "core" not in counts:
        slot.get("with").fail("a slot needs cores: add them")
    return Demand(
        slots=_count(slot.get("count")) * (nodes or 1),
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
    if not demand.nodes <= (total := _count(count.get("total"))) <= demand.slots:
        count.fail(f"the total must be from {demand.nodes or 1} to the {demand.slots} slots")
    return total


def _decode_environment(table: Field) -> dict[str, str]:
    environment = {}
    for name, value in table.members():
        if not name or "=" in name:
            value.fail("a variable's name must not be empty, or hold '='")
        if value.value is not None:
            environment[_os_text(Field(name, table.path))] = _os_text(value)
    return environment


def _os_text(field: Field) -> str:
    """Read text that is passed to a program. Bytes that are not UTF-8 come as surrogate escapes."""
    text = field.text()
    try:
        passable = b"\0" not in text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        passable = False
    if not passable:
        field.fail("a NUL or half a surrogate pair cannot be passed to a program: leave it out")
    return text
