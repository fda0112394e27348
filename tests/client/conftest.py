import pytest

from tests.broker.sample import WITH_SAMPLE


@pytest.fixture(scope="module")
def pair(module_instance):
    """Two brokers with the sample module, shared by the tests of a file."""
    return module_instance("--size", 2, env=WITH_SAMPLE)
