import pytest

from tests.cluster.system import Command, System


@pytest.fixture
def system(stack):
    """`system(size, ...)` writes a site's config. No broker runs yet."""
    return lambda *args, **options: stack.enter_context(System(*args, **options))


@pytest.fixture
def background(stack):
    """`background(*args, env=None)` starts a `fluxres` command that ends with the test."""
    return lambda *args, **options: stack.enter_context(Command(*args, **options))
