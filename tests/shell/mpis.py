"""The MPIs that this machine has, each with a build of world.c.

Debian's two are found by name. FLUXRES_TEST_MPICC may name the compilers of others, with colons
between them.
"""

import functools
import os
import shutil
from pathlib import Path

import pytest

from tests.instance import run

MPICH, OPEN_MPI = "mpicc.mpich", "mpicc.openmpi"
COMPILERS = [MPICH, OPEN_MPI, *filter(None, os.environ.get("FLUXRES_TEST_MPICC", "").split(":"))]


def on_interface(name):
    """Variables that keep MPI to one interface, and that let it share a few cores."""
    return {
        "UCX_NET_DEVICES": name,
        "FI_TCP_IFACE": name,
        "OMPI_MCA_btl_tcp_if_include": name,
        "OMPI_MCA_oob_tcp_if_include": name,
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "^ofi,openib,uct",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }


@functools.cache
def build(compiler, folder):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    program = folder / f"world{COMPILERS.index(compiler)}"
    run(compiler, Path(__file__).with_name("world.c"), "-o", program, env={"OMPI_CC": "cc"})
    return program


def world(*neighbours):
    """What world.c prints, sorted, if each rank has so many on its node."""
    size = len(neighbours)
    total = sum(range(size))
    return [f"{rank} {size} {(rank - 1) % size} {total} {n}" for rank, n in enumerate(neighbours)]


def lines(result):
    assert result.returncode == 0, result.stderr
    return sorted(result.stdout.splitlines())
