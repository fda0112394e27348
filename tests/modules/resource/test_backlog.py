"""A discover reader that falls behind the real log and its store."""

import asyncio
import json

from fluxres.model import decode_r
from fluxres.model.idset import EMPTY
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.values.restart import restart
from fluxres.modules.resource.values.roster import Roster
from fluxres.modules.resource.views import discover
from fluxres.store.store import Store


def node(cores):
    entry = {"rank": "0", "children": {"core": cores}}
    return decode_r({"version": 1, "execution": {"R_lite": [entry], "nodelist": ["n0"]}})


async def test_changes_merge_and_even_one_that_was_undone_moves_the_reader_on(tmp_path):
    store, given = Store(str(tmp_path / "store")), node("0-3")
    first, _ = restart(await store.open(), Roster(given, given), EMPTY, 0, 1.0, lasting=False)
    reslog = Reslog(store, "epoch", first, lambda: lambda draft: None)
    await reslog.begin()
    writer = asyncio.create_task(reslog.run())

    def replace(cores):
        return reslog.submit(
            lambda draft: draft.update(resources=node(cores), inventory_seq=draft.log("discover"))
        )

    query = discover.Query("by_rank", given.ranks, eager=True, follow=True, since=None)
    reader = discover.follow(reslog, query)
    await anext(reader)
    for history, news in [(["0-1", "0-7"], ["0-7"]), (["0-1", "0-7"], [])]:
        for cores in history:
            await replace(cores)
        response = json.loads((await anext(reader)).encode().rstrip(b"\0"))
        assert [row["coreids"] for row in response["resources"].values()] == news
        assert response["inventory_seq"] == reslog.state.inventory_seq
    await reader.aclose()
    reslog.finish()
    await writer
    await store.close()
