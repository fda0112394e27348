"""What store format 2 added. Its timers are read at a fixed time, so the dump never grows old."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

from fluxres.model import IdSet
from fluxres.model.pools import Supply
from fluxres.modules.resource.history import service, worker
from tests.model.graph.samples import cluster
from tests.modules.resource.logs import running_log

VERSION_2 = Path(__file__).with_name("store-v2.sql")
WRITTEN, JANUARY_2036, JUNE_2036 = 1_798_212_586, 2_082_758_400, 2_095_891_200


async def test_a_store_of_format_2_opens_whole(tmp_path):
    with contextlib.closing(sqlite3.connect(path := str(tmp_path / "resource.sqlite"))) as database:
        database.executescript(VERSION_2.read_text())
    pools = {"lic": Supply(2), "board": Supply(2, ("b1", "b2"))}
    async with running_log(path, cluster("new,n[0-3]"), pools, lambda: WRITTEN) as log:
        state = log.state

    assert {
        str(ranks): (d.source, d.reason, d.by, d.stop, int(d.deadline), int(d.until))
        for d, ranks in state.drains.groups.items()
    } == {
        "1": ("admin", "bad fan", "alice", False, JANUARY_2036, 2_113_572_584),
        "3": ("maintenance", "firmware", "alice", True, 0, JUNE_2036),
        "4": ("admin", "after the checkpoint", "alice", False, 0, 2_113_572_585),
    }
    assert [(w.id, w.ranks, w.end, w.reason, w.by, w.begun) for w in state.windows.all] == [
        (2, IdSet([3]), JUNE_2036, "firmware", "alice", True),
        (1, IdSet([2]), JUNE_2036 + 4 * 3600, "new PDU", "alice", False),
    ]
    assert (state.windows.next_id, state.pools["lic"].size) == (3, 7)
    assert {key: (d.reason, d.by) for key, (d,) in state.supplies.drains.items()} == {
        ("board", "b2"): ("bent pins", "alice")
    }
    then = worker.answer(path, "status-at", time=WRITTEN - 0.53)
    assert (then["drain"].keys(), then["stopped"]) == ({"0", "2", "3"}, "2")


async def test_a_quiet_instance_stores_that_it_is_alive(tmp_path):
    async with running_log(tmp_path / "store", cluster("n0")) as log, asyncio.timeout(60):
        first, posting = log.seq, asyncio.create_task(service.post_alive(log, 0.001))
        await log.changed()
        posting.cancel()
        assert (await log.read(first))[0].name == "alive"
