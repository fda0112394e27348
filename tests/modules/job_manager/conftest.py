import pytest

from fluxres.client import AsyncClient
from tests.modules.job_manager.raw_scheduler import Scheduler
from tests.modules.job_manager.work import nodes


@pytest.fixture
def flux(instance):
    return instance(*nodes())


@pytest.fixture
async def raw(flux):
    """A scheduler of that instance, whose every message the test writes."""
    async with AsyncClient(flux.uri) as client:
        await client.rpc("service.add", {"service": "sched"})
        yield Scheduler(client)
