"""What store format 2 added. Its timers are read at a fixed time, so the dump never grows old."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path
from types import SimpleNamespace

from fluxres.model import IdSet
from fluxres.model.idset import EMPTY
from fluxres.model.pools import Supply
from fluxres.modules.resource.history import service, worker
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.values.restart import restart
from fluxres.modules.resource.values.roster import Roster
from fluxres.store.store import Store
from tests.model.graph.samples import cluster

VERSION_2 = Path(__file__).with_name("store-v2.sql")
WRITTEN, JANUARY_2036, JUNE_2036 = 1_798_212_586, 2_082_758_400, 2_095_891_200


async def first_draft(store, hosts, **more):
    given, stored = cluster(hosts), await store.open()
    return restart(stored, Roster(given, given), EMPTY, 0, WRITTEN, lasting=False, **more)[0]


async def test_a_store_of_format_2_opens_whole(tmp_path):
    with contextlib.closing(sqlite3.connect(path := str(tmp_path / "resource.sqlite"))) as database:
        database.executescript(VERSION_2.read_text())
    pools = {"lic": Supply(2), "board": Supply(2, ("b1", "b2"))}
    state = (await first_draft(store := Store(path), "new,n[0-3]", pools=pools)).state
    await store.close()

    assert {
        str(ranks): (d.source, d.reason, d.by, d.stop, int(d.deadline), int(d.until))
        for d, ranks in state.drains.groups.items()
    } == {
        "1": ("admin", "bad fan", "alice", False, JANUARY_2036, 2_113_572_584),
        "3": ("maintenance", "firmware", "alice", True, 0, JUNE_2036),
        "4": ("admin", "after the checkpoint", "alice", False, 0, 2_113_572_585),
    }
    assert [(w.id, w.ranks, w.end, w.reason, w.by, w.begun) for w in state.windows] == [
        (2, IdSet([3]), JUNE_2036, "firmware", "alice", True),
        (1, IdSet([2]), JUNE_2036 + 4 * 3600, "new PDU", "alice", False),
    ]
    assert (state.next_window, state.pools["lic"].size) == (3, 7)
    assert {key: (d.reason, d.by) for key, (d,) in state.stock.drains.items()} == {
        ("board", "b2"): ("bent pins", "alice")
    }
    then = worker.answer(path, "status-at", time=WRITTEN - 0.53)
    assert (then["drain"].keys(), then["stopped"]) == ({"0", "2", "3"}, "2")


async def test_a_quiet_instance_stores_that_it_is_alive(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "_ALIVE_S", 0.001)
    first = await first_draft(store := Store(str(tmp_path / "store")), "n0")
    reslog = Reslog(store, "epoch", first, lambda: lambda draft: None)
    await reslog.begin()
    writer = asyncio.create_task(reslog.run())
    attest = asyncio.create_task(service.Historian._attest(SimpleNamespace(_reslog=reslog)))
    async with asyncio.timeout(60):
        while reslog.state.seq == first.state.seq:
            await reslog.changed.wait()
    attest.cancel()
    assert (await store.read(first.state.seq, 1))[0].event.name == "alive"
    reslog.finish()
    await writer
    await store.close()
