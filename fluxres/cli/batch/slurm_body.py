"""What the commands of a Slurm script expect: the SLURM_ variables, and srun."""

import os
import re
from collections.abc import Callable, Collection, Iterator

from fluxres.cli.arguments import Args
from fluxres.model.errors import brief

_SRUN = re.compile(r"(?:^|[;&|(`]|\b(?:time|exec|do|then|else|if)\s)\s*srun(?=\s|$)")
# A script that writes ${NAME:-default} is ready for the variable to be unset.
_READ = re.compile(r"\$(SLURM_\w+)|\$\{(SLURM_\w+)\b(?!:?[-=+])")
_ASSIGNED = re.compile(r"\b(SLURM_\w+)=")
# What such scripts use most. Those by which MPI launchers recognize Slurm are not set.
_VALUES: dict[str, Callable[[Args], object]] = {
    "JOB_ID": lambda _: "{{id.dec}}",
    "JOB_NAME": lambda _: "{{name}}",
    "JOB_NUM_NODES": lambda _: "{{nnodes}}",
    "JOB_NODELIST": lambda _: "{{nodelist}}",
    "NNODES": lambda _: "{{nnodes}}",
    "NTASKS": lambda args: args.ntasks or int(args.nodes or 1) * int(args.slots_per_node or 1),
    "CPUS_PER_TASK": lambda args: args.cores_per_task,
    "SUBMIT_DIR": lambda _: os.getcwd(),
    "ARRAY_JOB_ID": lambda args: args.cc and vars(args).get("array_id", "{{array.id}}"),
    "ARRAY_TASK_ID": lambda args: args.cc and "{cc}",
}


def slurm_variables(args: Args) -> dict[str, str]:
    return {f"SLURM_{name}": str(value) for name, of in _VALUES.items() if (value := of(args))}


def slurm_warnings(script: str) -> Iterator[str]:
    """Name what would go wrong only after the wait in the queue, or go wrong in silence."""
    lines = [(n, line) for n, line in enumerate(script.split("\n"), 1) if line.lstrip()[:1] != "#"]
    if number := next((n for n, line in lines if _SRUN.search(line)), 0):
        yield (
            f"line {number}: srun starts no step here: write 'fluxres run -n $SLURM_NTASKS'. "
            "Add -c and -g for each task's cores and GPUs: a step gets only what it asks for"
        )
    known = {"SLURM_CONF", *(f"SLURM_{name}" for name in _VALUES), *_ASSIGNED.findall(script)}
    if unset := _reads(lines, known):
        places = ", ".join(f"${name} (line {number})" for name, number in unset.items())
        yield f"these will be empty, since only Slurm sets them: {brief(places, 400)}"


def _reads(lines: list[tuple[int, str]], known: Collection[str]) -> dict[str, int]:
    """The first line that reads each of the other variables."""
    found: dict[str, int] = {}
    for number, line in lines:
        for bare, braced in _READ.findall(line):
            if (name := bare or braced) not in known:
                found.setdefault(name, number)
    return found
