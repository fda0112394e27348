"""Works out a batch job's slots where memory or GPUs are counted by core, node or job."""

import math

from fluxres.cli.arguments import Args, UsageError
from fluxres.cli.job import flags
from fluxres.client.jobs.options import Options, count, size
from fluxres.model.errors import InputError, quote


def options_of(args: Args) -> Options:
    try:
        return _in_slots(flags.options_of(args), vars(args).get("slots_per_node"))
    except InputError as error:
        raise UsageError(str(error)) from None


def _in_slots(options: Options, per_node: str | None) -> Options:
    """The same request, with every amount for one slot. A child sees only the sum on a node."""
    options, memory_per = _without_unit(options, "mem", ("slot", "core", "node"))
    options, gpus_per = _without_unit(options, "gpus_per_task", ("slot", "node", "job"))
    nodes, slots = options.read("nodes", count(1), 0), options.read("ntasks", count(1), 0)
    each = Options(tasks_per_node=per_node).read("tasks_per_node", count(1), 0)
    cores = options.read("cores_per_task", count(1), 1)
    if each:
        nodes = nodes or math.ceil((slots or 1) / each)
        options = options._replace(nodes=nodes, ntasks=(slots := slots or nodes * each))
    memory_bytes = options.read("mem", size, 0) * (cores if memory_per == "core" else 1)
    if memory_per != "node" and gpus_per == "slot":
        return options._replace(mem=memory_bytes or None)
    # Each node becomes one slot. Without -N, one node has it all.
    is_whole, nodes = bool(nodes and not slots), nodes or 1
    each, gpus = math.ceil((slots or nodes) / nodes), options.read("gpus_per_task", count(0), 0)
    return options._replace(
        nodes=nodes,
        ntasks=None if is_whole else min(nodes, slots or nodes),
        cores_per_task=cores * each,
        mem=memory_bytes * (1 if memory_per == "node" else each) or None,
        gpus_per_task={"slot": gpus * each, "node": gpus, "job": math.ceil(gpus / nodes)}[gpus_per],
    )


def _without_unit(options: Options, name: str, units: tuple[str, ...]) -> tuple[Options, str]:
    if (text := getattr(options, name)) is None:
        return options, "slot"
    amount, _, unit = text.partition("/")
    if (unit := unit.strip().lower() or "slot") not in units:
        raise InputError(f"{quote(text)} counts by {quote(unit)}: use one of {', '.join(units)}")
    return options._replace(**{name: amount}), unit
