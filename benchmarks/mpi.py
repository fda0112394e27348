"""From MPI_Init to MPI_Finalize, on one node."""

import contextlib
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator

from benchmarks.common import SYSTEMS, Instance, Row, instance

_COMPILERS = {"MPICH": "mpicc.mpich", "Open MPI 4": "mpicc.openmpi"}
_TURNS = 5
_ON_THIS_MACHINE = ["UCX_NET_DEVICES=lo", "OMPI_MCA_btl_tcp_if_include=lo"]
_SOURCE = r"""
#include <mpi.h>
#include <stdio.h>
#include <time.h>

static void print_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%.6f\n", now.tv_sec + now.tv_nsec / 1e9);
}

int main(int argc, char **argv)
{
    print_time();
    MPI_Init(&argc, &argv);
    MPI_Finalize();
    print_time();
    return 0;
}
"""


def _span_ms(running: Instance, system: str, program: str, tasks: int) -> float:
    """From the first task's call of MPI_Init to the last task's return from MPI_Finalize."""
    flags = "-N1", f"--tasks-per-node={tasks}", *(f"--env={name}" for name in _ON_THIS_MACHINE)
    times = list(map(float, running.run(system, "run", *flags, program).split()))
    assert len(times) == 2 * tasks
    return 1000 * (max(times) - min(times))


def rows() -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        program = f"{stack.enter_context(tempfile.TemporaryDirectory())}/init"
        instances = {system: stack.enter_context(instance(system)) for system in SYSTEMS}
        for name, compiler in _COMPILERS.items():
            if not shutil.which(compiler):
                print(f"{compiler} is not on PATH: {name} is skipped")
                continue
            command = [compiler, "-o", program, "-xc", "-", "-xnone"]
            subprocess.run(command, input=_SOURCE, text=True, check=True)
            for tasks in (2, 32):
                turns = [
                    [_span_ms(each, system, program, tasks) for system, each in instances.items()]
                    for _ in range(_TURNS)
                ]
                ours, *theirs = map(statistics.median, zip(*turns, strict=True))
                work = f"MPI_Init to MPI_Finalize, {name}, {tasks} tasks"
                yield Row(work, "ms", ours, theirs[0] if theirs else None, times=1)
