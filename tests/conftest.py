import contextlib
import signal

import pytest
from hypothesis import settings

from fluxres._heap import lasting

pytest.register_assert_rewrite("tests.instance")

from tests.cluster.network import Network, is_possible  # noqa: E402
from tests.instance import Instance  # noqa: E402
from tests.processes import Gate  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")
# In the background or under nohup these are ignored, which the commands would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGQUIT, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    """The longest files come first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("simulation", "cluster", "fuzz"))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with lasting():
        return (yield)


def _instances():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Instance(*args, **options))


@pytest.fixture
def instance():
    """`instance(*start_args, env=None, cwd=None)` starts an instance that ends with the test."""
    yield from _instances()


@pytest.fixture(scope="module")
def module_instance():
    """`instance`, for a fixture that the tests of one file share."""
    yield from _instances()


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def network(stack):
    if not is_possible():
        pytest.skip("network namespaces need iproute2, and the privilege to make them")
    return stack.enter_context(Network(3))
