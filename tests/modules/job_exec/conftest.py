import pytest

pytest.register_assert_rewrite("tests.modules.job_exec.manager")

from tests.instance import Instance  # noqa: E402
from tests.modules.job_exec.manager import Manager, nodes  # noqa: E402


@pytest.fixture(scope="module")
def shared():
    """Rank 0 has the children 1 and 2, and rank 1 the children 3 and 4."""
    with Instance(*nodes(5), "--fanout", 2) as instance:
        yield instance


@pytest.fixture
def jobs(shared, tmp_path):
    return Manager(shared, tmp_path)
