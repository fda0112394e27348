import errno
from contextlib import aclosing

import pytest

from fluxres.client import AsyncClient, watch_resources
from fluxres.model import IdSet
from tests.errors import refused


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("reloaded_rank", [0, 1])
async def test_a_reload_of_the_module_loses_no_rank_and_no_drain(instance, eager, reloaded_rank):
    running = instance("--size", 3)
    admin = running.client()
    async with AsyncClient(running.uri_of(1)) as client:
        updates = watch_resources(client, eager=eager)
        while (await anext(updates)).up != IdSet.below(3):
            pass
        admin.rpc("module.reload", {"name": "resource"}, rank=reloaded_rank)
        admin.rpc("resource.drain", {"targets": "2"})
        async for update in updates:
            assert update.up <= update.resources.ranks
            assert not update.removed and not update.added
            if update.went_down:
                break
        assert (str(update.up), str(update.went_down), [*update.why]) == ("0-1", "2", ["drained"])
        admin.rpc("resource.undrain", {"targets": "2"})
        assert str((await anext(updates)).went_up) == "2"
        admin.rpc("broker.shutdown")
        assert [update async for update in updates] == []


async def test_it_outlives_a_router_but_not_its_own_broker(instance):
    running = instance("--size", 3, "--fanout", 1)
    async with AsyncClient(running.uri_of(2)) as client, aclosing(watch_resources(client)) as news:
        assert str((await anext(news)).up) == "0-2"
        running.kill(1)
        while str((update := await anext(news)).up) != "0,2":
            assert not update.removed
        running.kill(2)
        with refused(errno.ECONNRESET):
            await anext(news)
