"""MPI and launchers across hosts that have networks and names of their own."""

import shutil

import pytest

from tests.cluster.network import Network, is_possible
from tests.cluster.system import System
from tests.instance import run
from tests.shell.mpis import COMPILERS, lines, on_interface, world


@pytest.fixture(scope="module", autouse=True)
def _needs_namespaces():
    if not is_possible():
        pytest.skip("network namespaces need iproute2, and the privilege to make them")


@pytest.fixture(scope="module")
def site():
    with Network(3, named=True) as network, System(3, network=network) as system:
        yield system.boot()


def job(site, *args):
    return site.spawn("run", *args, env=on_interface("eth0")).ended()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_world_spans_hosts_along_a_tree_of_shells(site, build, compiler):
    result = job(site, "-N3", "-n4", "-o", "pmi-simple.exchange.k=1", build(compiler))
    assert lines(result) == world(2, 2, 1, 1)
    result = job(site, "-N3", build(compiler), "abort")
    assert result.returncode == 7 and "task 2 on n2 called MPI_Abort" in result.stderr


def test_a_batch_job_spans_hosts_and_changes_its_size(site, build):
    program = build(COMPILERS[0])
    script = f"fluxres grow -N1 && fluxres run -N3 -n4 {program} >world && fluxres shrink n1"
    words = "batch", "-N2", "--quiet", "--watch", "--wrap", f"{script} && fluxres run -N2 hostname"
    result = site.spawn(*words, env=on_interface("eth0")).ended()
    assert lines(result) == ["n0", "n2", "n2"]
    assert sorted((site.folder / "world").read_text().splitlines()) == world(2, 2, 1, 1)


@pytest.mark.parametrize("launcher", ["mpiexec.hydra", "mpirun.openmpi --oversubscribe"])
def test_a_launcher_starts_an_instance_on_hosts_without_ipv4(tmp_path, launcher):
    """The launcher stays on the first host. It is reached by a descriptor, or by its loopback."""
    if not shutil.which(launcher.split()[0]):
        pytest.skip(f"{launcher} is not installed")
    script = "fluxres run -N2 hostname; fluxres alloc -N2 fluxres run -N2 hostname"
    with Network(2, named=True, ipv6=True) as network:
        second = network.prefix(1) if "hydra" in launcher else ()
        start = "fluxres", "start", "--conf", "resource.noverify=true", "sh", "-c", script
        command = *launcher.split(), "-n", 1, *start, ":", "-n", 1, *second, *start
        result = run(*network.prefix(0), *command, env=on_interface("lo"))
    assert lines(result) == ["n0", "n0", *["n1" if second else "n0"] * 2]
