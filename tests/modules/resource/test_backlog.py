"""A discover reader that falls behind the real log and its store."""

import json

from msgspec.structs import replace

from fluxres.model import decode_r
from fluxres.modules.resource import events
from fluxres.modules.resource.views import discover
from fluxres.modules.resource.views.changes import Changes
from tests.modules.resource.logs import running_log


def node(cores):
    entry = {"rank": "0", "children": {"core": cores}}
    return decode_r({"version": 1, "execution": {"R_lite": [entry], "nodelist": ["n0"]}})


async def test_changes_merge_and_even_one_that_was_undone_moves_the_reader_on(tmp_path):
    given = node("0-3")

    def probe_finds(cores):
        def command(draft):
            draft.post(events.Discover(given.ranks))
            draft.state = replace(draft.state, resources=node(cores))

        return log.submit(command)

    async with running_log(tmp_path / "store", given) as log:
        query = discover.Query("by_rank", given.ranks, eager=True, follow=True, since=None)
        await anext(reader := discover.follow(log, Changes(log), query))
        for history, news in [(["0-1", "0-7"], ["0-7"]), (["0-1", "0-7"], [])]:
            for cores in history:
                await probe_finds(cores)
            response = json.loads((await anext(reader)).encode().rstrip(b"\0"))
            assert [row["coreids"] for row in response["resources"].values()] == news
            assert response["inventory_seq"] == log.state.inventory_seq
        await reader.aclose()
