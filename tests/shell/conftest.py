import pytest

from tests.instance import Instance, fluxres
from tests.modules.job_exec.manager import nodes
from tests.shell import mpis


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpi")
    return lambda compiler: mpis.build(compiler, folder)


@pytest.fixture(scope="module")
def job():
    """`job(*args, env={})` is `fluxres run`, in an instance of four ranks."""
    with Instance(*nodes(4)) as flux:

        def job(*args, env=None):
            env = flux.env() | mpis.on_interface("lo") | (env or {})
            return fluxres("run", *args, check=False, env=env)

        yield job
