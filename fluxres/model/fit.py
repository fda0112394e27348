"""Checks whether a job's demand fits into a resource set, and if not, says what is lacking."""

import json
from typing import TYPE_CHECKING

from fluxres.model import rankmap
from fluxres.model.errors import brief, count_of
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.size import format_size

if TYPE_CHECKING:
    from fluxres.model.jobspec import Demand


def slots_in(demand: "Demand", cores: int, gpus: int, memory_bytes: int | None) -> int:
    """How many of the demand's slots one rank holds.

    A rank whose memory is unknown holds no slot that needs memory.
    """
    slots = cores // demand.cores
    if demand.gpus:
        slots = min(slots, gpus // demand.gpus)
    if demand.memory_bytes:
        slots = min(slots, (memory_bytes or 0) // demand.memory_bytes)
    return slots


def shortfall(demand: "Demand", resources: ResourceSet, which: str = "") -> str:
    """Say why the demand does not fit, or return "" if it fits.

    `which` is a word for the resources in the message, such as "free".
    """
    allowed = resources.select(demand.constraint.ranks_in(resources))
    node = f"{which} node".strip()
    if resources.ranks and not allowed.ranks:
        return f"no {node} satisfies {brief(json.dumps(demand.constraint.to_json()), 200)}"
    if allowed.ranks != resources.ranks:
        node, which = f"matching {node}", f"matching {which}".strip()
    kinds = [
        (len(shape.cores), len(shape.gpus), memory, len(ranks))
        for shape, memory, ranks in rankmap.cross(allowed.shapes, allowed.memory)
        if shape
    ]
    together = demand.slots // (demand.nodes or demand.slots)  # How many slots must be on one rank.
    holding = [(slots_in(demand, *kind[:3]), kind[3]) for kind in kinds]
    nodes = sum(count for slots, count in holding if slots >= together)
    slots = sum(slots * count for slots, count in holding)
    if nodes >= demand.nodes and slots >= demand.slots:
        return ""
    if demand.nodes > allowed.nnodes:
        return f"it needs {count_of(demand.nodes, 'node')}, and {_there_are(allowed.nnodes, node)}"
    if demand.memory_bytes and allowed.ranks and not allowed.memory and not which:
        return f"it needs {format_size(demand.memory_bytes)} of memory{_unknown_memory(allowed)}"
    for place, (name, each) in enumerate([("core", demand.cores), ("GPU", demand.gpus)]):
        counts = [kind[place] or 0 for kind in kinds]
        total = sum(count * kind[3] for count, kind in zip(counts, kinds, strict=True))
        if each * demand.slots > total:
            have = _there_are(total, f"{which} {name}".strip())
            return f"it needs {count_of(each * demand.slots, name)}, and {have}"
        if each * together > max(counts):
            have = _most(node, max(counts))
            return f"it needs {count_of(each * together, name)} on one node, {have}"
    hint = _unknown_memory(allowed) if demand.memory_bytes and "free" not in which else ""
    if (need := demand.memory_bytes * together) > (most := max(allowed.memory, default=0)):
        have = _most(node, format_size(most))
        return f"it needs {format_size(need)} of memory on one node, {have}{hint}"
    slot = [count_of(demand.cores, "core")]
    slot += [count_of(demand.gpus, "GPU")] if demand.gpus else []
    slot += [f"{format_size(demand.memory_bytes)} of memory"] if demand.memory_bytes else []
    if demand.nodes:
        return (
            f"it needs {count_of(demand.nodes, 'node')} with room for {together} x "
            f"({', '.join(slot)}), and {_there_are(nodes, f'such {node}')}{hint}"
        )
    return f"it needs {demand.slots} x ({', '.join(slot)}), and the {node}s hold {slots}{hint}"


def _there_are(count: int, noun: str) -> str:
    return f"there {'is' if count == 1 else 'are'} {count_of(count, noun)}"


def _most(node: str, amount: object) -> str:
    return f"and no {node} has more than {amount}"


def _unknown_memory(resources: ResourceSet) -> str:
    if not (ranks := resources.ranks - IdSet.union_of(resources.memory.values())):
        return ""
    return (
        f". The memory of {brief(resources.nodes.hosts_of(ranks).unique())} is unknown: "
        'set memory = "32G", with the real size, in its [[resource.config]] entry'
    )
