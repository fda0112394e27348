import contextlib

import pytest

from tests.cluster.system import Command, System
from tests.modules.job_manager.work import Gate


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def system(stack):
    """`system(size, ...)` writes a site's config. No broker runs yet."""
    return lambda *args, **options: stack.enter_context(System(*args, **options))


@pytest.fixture
def background(stack):
    """`background(*args, env=None)` starts a `fluxres` command that ends with the test."""
    return lambda *args, **options: stack.enter_context(Command(*args, **options))


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()
