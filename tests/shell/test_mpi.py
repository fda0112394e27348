"""Real MPI programs as jobs, on ranks that share this machine."""

import re
import sys

import pytest

from tests.instance import run
from tests.shared import needs_flux
from tests.shell.mpis import COMPILERS, MPICH, OPEN_MPI, lines, world

each_mpi = pytest.mark.parametrize("compiler", COMPILERS)


@each_mpi
@pytest.mark.parametrize(
    ("flags", "neighbours"),
    [
        ("-n1", [1]),
        ("-N1 -n2", [2, 2]),
        ("-N3 -n4 --taskmap=cyclic -o pmi-simple.exchange.k=1", [2, 1, 1, 2]),
    ],
)
def test_the_tasks_are_one_world(job, build, compiler, flags, neighbours):
    assert lines(job(*flags.split(), build(compiler))) == world(*neighbours)


@each_mpi
@pytest.mark.parametrize(
    ("how", "status", "note"),
    [("abort", 7, "task 1 on n1 called MPI_Abort with 7"), ("crash", None, "task 1 on n1 ")],
)
def test_a_task_that_aborts_or_dies_ends_the_job(job, build, compiler, how, status, note):
    """After a crash, the other task may be quicker to tell of it than the shell."""
    result = job("-N2", build(compiler), how)
    assert result.returncode == status if status else result.returncode
    assert f"failed: {note}" in result.stderr


def test_open_mpi_can_fetch_addresses_as_it_needs_them(job, build):
    env = {"OMPI_MCA_pmix_base_async_modex": "1", "OMPI_MCA_pmix_base_collect_data": "0"}
    assert lines(job("-N3", build(OPEN_MPI), env=env)) == world(1, 1, 1)


@pytest.mark.parametrize("compiler", COMPILERS[1:])
def test_without_libpmix_open_mpi_does_not_start_alone(job, build, compiler):
    result = job("-n2", build(compiler), env={"FLUXRES_LIBPMIX": "/absent/libpmix.so.2"})
    assert (result.returncode, result.stdout) == (1, "") and "install libpmix2" in result.stderr


def test_only_open_mpi_needs_libpmix(job, build):
    assert lines(job("-N1", "-n2", build(MPICH), env={"FLUXRES_LIBPMIX": "/absent"})) == world(2, 2)


def test_a_script_runs_mpi_programs_in_turn(job, build):
    script = f"{build(OPEN_MPI)} && {build(OPEN_MPI)} && {build(MPICH)}"
    assert lines(job("-N2", "sh", "-c", script)) == sorted(world(1, 1) * 3)


def test_a_single_task_can_use_mpirun(job, build):
    assert lines(job("mpirun.openmpi", "--oversubscribe", "-n", 2, build(OPEN_MPI))) == world(2, 2)


@needs_flux
def test_a_script_can_run_open_mpi_in_stock_flux(job, build, tmp_path):
    """The user's own folder of shell scripts for Flux still counts."""
    (tmp_path / "own.lua").write_text('shell.setenv("OWN", "1")')
    script = f"flux start --test-size=2 flux run -N2 sh -c 'test $OWN && {build(OPEN_MPI)}'"
    result = job("sh", "-c", script, env={"FLUX_SHELL_RC_PATH": str(tmp_path)})
    assert [line.split()[:2] for line in lines(result)] == [["0", "2"], ["1", "2"]]


@pytest.mark.parametrize("compiler", [MPICH, OPEN_MPI])
def test_mpi4py(job, build, compiler, tmp_path):
    """Its wheel wants MPICH's library under the name that Debian does not use."""
    library = re.search(r"=> (\S*libmpi(ch)?\.so(\S+))", run("ldd", build(compiler)).stdout)
    (link := tmp_path / f"libmpi.so{library[3]}").symlink_to(library[1])
    code = "from mpi4py.MPI import COMM_WORLD as c; print(c.rank, c.allreduce([c.rank]))"
    env = {"MPI4PY_LIBMPI": str(link), "LD_LIBRARY_PATH": str(tmp_path)}
    assert lines(job("-N2", sys.executable, "-c", code, env=env)) == ["0 [0, 1]", "1 [0, 1]"]


def test_a_program_that_dies_inside_a_script_ends_the_job(job, build):
    result = job("-N2", "sh", "-c", f"{build(OPEN_MPI)} crash; sleep 1000")
    assert result.returncode and "failed: task 1 on n1 left without MPI_Finalize" in result.stderr


def test_a_killed_pmix_server_fails_its_job(job, build):
    """The server is a child of the task's own shell."""
    script = f"{build(OPEN_MPI)}; kill -KILL $(pgrep -P $PPID -x fluxres-pmix); sleep 1000"
    assert "its PMIx server died" in job("-N1", "-n2", "sh", "-c", script).stderr
