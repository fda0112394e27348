"""The engine, in virtual time, on a disk that fails, hangs and outlasts crashes."""

import asyncio
import copy
import dataclasses
import errno
import math
import random

import pytest

from fluxres.model.idset import IdSet
from fluxres.store.events import Blob, Derived, Record, Unknown
from fluxres.store.tables import Batch
from tests.errors import refused
from tests.store.disks import MemoryDisk
from tests.store.logs import (
    LAMPS,
    TASKS,
    Add,
    End,
    On,
    Step,
    Task,
    history,
    running,
    seen_off,
    switch_on,
)

pytestmark = pytest.mark.looptime


@pytest.fixture
def disk():
    return MemoryDisk()


def names(records):
    return [record.name for record in records]


async def test_waiting_commands_share_a_commit_and_a_refused_one_leaves_nothing(disk):
    async with running(LAMPS, disk) as log:
        answers = [log.submit(switch_on(id_)) for id_ in (1, 1, 2)]
        first, again, second = await asyncio.gather(*answers, return_exceptions=True)
        assert (first, again.errno, second, len(disk.batches)) == (1, errno.EEXIST, 2, 1)
        assert (log.state, len(await history(log))) == (IdSet([1, 2]), 2)


async def test_a_full_disk_refuses_commands_and_keeps_facts(disk):
    async with running(LAMPS, disk, crashes=True) as log:
        await log.submit(switch_on(1))
        disk.is_full = True
        with refused(errno.ENOSPC, "nothing was changed: the disk is full"):
            await log.submit(switch_on(2))
        log.observe(seen_off(1))
        await log.changed()
        await log.stored(or_failed=True)
        assert (log.state, names(await history(log))) == (IdSet(), ["on", "off"])
        assert await log.submit(lambda draft: "only reads") == "only reads"
        disk.is_full = False
        await log.stored()
        assert not log.failure
    async with running(LAMPS, disk) as log:
        assert (log.state, names(await history(log))) == (IdSet(), ["on", "off"])


async def test_facts_overtake_a_commit_that_hangs_and_its_commands_are_decided_again(disk):
    async with running(LAMPS, disk, crashes=True) as log:
        await log.submit(switch_on(1))
        disk.works.clear()
        command = log.submit(switch_on(2))
        await disk.is_writing.wait()
        log.observe(seen_off(1))
        async with asyncio.timeout(1):
            await log.changed()
        assert (log.state, log.seq, command.done()) == (IdSet(), 3, False)
        disk.works.set()
        assert await command == 4
    async with running(LAMPS, disk) as log:
        assert (log.state, [record.seq for record in await history(log)]) == (IdSet([2]), [1, 3, 4])


async def test_a_published_number_that_a_crash_lost_is_not_given_again(disk):
    async with running(LAMPS, disk, crashes=True) as log:
        await log.submit(switch_on(1))
        disk.works.clear()
        log.observe(seen_off(1))
        await log.changed()
    disk.works.set()
    async with running(LAMPS, disk) as log:
        last = await log.submit(switch_on(2))
        assert last > 2 and (await log.has(1), await log.has(2)) == (True, False)
    async with running(LAMPS, disk) as log:  # A clean stop skips no numbers.
        assert await log.submit(switch_on(3)) == last + 1


async def test_when_the_writer_dies_nothing_hangs(disk):
    async with running(TASKS, disk) as log:
        cursor = asyncio.create_task(anext(log.follow(99)))
        log.on_stored.append(lambda records: 1 / 0)
        with refused(errno.EIO, "has died: ZeroDivisionError"):
            await log.submit(lambda draft: draft.post(Add(), 1))
        with refused(errno.ENOSYS, "has died"):
            await cursor
        with refused(errno.ENOSYS, "has died"):
            log.post(Add(), 2)


async def test_odd_values_and_unknown_keys_and_events_are_kept(disk):
    async with running(LAMPS, disk) as log:
        await log.submit(switch_on(1, note="caf\udce9", until=math.inf))
    later = [
        (2, 1.0, "on", '{"ids": "2", "hue": 5}', None, None),
        (3, 1.0, "dim", "{}", "{}", None),
    ]
    disk.tables.commit(Batch(later, reserved=3))
    async with running(LAMPS, disk) as log:
        first, second, third = await history(log)
        assert (first.event, log.state) == (On(IdSet([1]), "caf\udce9", math.inf), IdSet([1, 2]))
        assert second.to_json()["context"] == {"ids": "2", "hue": 5}
        assert (third.event, third.to_json()) == (Unknown(), {"timestamp": 1.0, "name": "dim"})


async def test_a_mutable_state_has_facts_at_once_and_decisions_once_stored(disk):
    async with running(TASKS, disk) as log:
        heard = []
        log.on_stored.append(lambda records: heard.append(names(records)))
        log.post(Add(), 1)
        disk.works.clear()
        added = log.submit(lambda draft: draft.post(Add(), 2))
        await disk.is_writing.wait()
        log.post(Step(), 1)
        assert (log.state, await history(log)) == ({1: Task("", 1)}, [])
        disk.works.set()
        await added
        await log.stored()
        assert (list(log.state), heard) == ([1, 2], [["add", "add"], ["step"]])


async def test_a_checkpoint_has_what_changed_and_a_start_reads_a_short_tail(disk):
    async with running(TASKS, disk, crashes=True) as log:
        for id_ in range(12_000):
            log.post(Add(), id_)
        await log.stored()
        assert [len(batch.events) for batch in disk.batches] == [5000, 5000, 2000]
        for event in [*[Step()] * 9, End()]:
            log.post(event, 7)
        log.post(Step(), 8)
        await log.stored()
        assert disk.batches[-1].entries == {7: None, 8: b'{"name":"","steps":1}'}
        log.post(Step(), 9)
        await log.stored()
    assert len((await disk.load()).events) == 1
    async with running(TASKS, disk) as again:
        assert again.state == log.state


async def test_a_cursor_reads_pages_and_then_follows_and_is_told_of_retention(disk):
    async with running(LAMPS, disk) as log:
        await asyncio.gather(*(log.submit(switch_on(id_)) for id_ in range(3000)))
        cursor, seen = log.follow(), []
        while len(seen) < 3000:
            page = await anext(cursor)
            assert len(page.records) < 1000 and not page.has_gap
            seen += [record.seq for record in page.records]
        waiting = asyncio.create_task(anext(cursor))
        assert seen == list(range(1, 3001))
        assert await log.submit(switch_on(3000)) == (await waiting).records[0].seq

        await log.truncate(3001, Record.of(3001, 1.0, On(IdSet.below(3001))))
        assert (await anext(log.follow(5))).has_gap and not (await anext(log.follow())).has_gap
        assert [record.event.ids for record in await history(log)] == [log.state]
    async with running(LAMPS, disk) as log:
        assert log.state == IdSet.below(3001)


async def test_a_log_without_history_keeps_only_its_tail(disk):
    forgetful = dataclasses.replace(TASKS, keeps_history=False, derived=None)
    async with running(forgetful, disk) as log:
        for id_ in range(25):
            log.post(Add(), id_)
            await log.stored()
    async with running(forgetful, disk) as log:
        assert len(log.state) == 25 and len(await history(log)) < 10


async def test_subjects_are_read_queried_and_dropped_with_their_blobs(disk):
    shared, own = Blob.of(b"shared"), Blob.of(b"own")
    async with running(TASKS, disk) as log:
        assert await log.query("SELECT * FROM derived") == await log.read_subject(1) == []
        await log.submit(lambda draft: draft.post(Add(), 1, blobs=[shared, own]))
        log.post(Add(), 2, blobs=[shared])
        for event, id_ in [(Step(), 1), (End(), 2), (End(), 1)]:
            log.post(event, id_)
        await log.stored()
        assert names(await log.read_subject(1)) == ["add", "step", "end"]
        assert await log.query("SELECT * FROM derived") == [(1, 1), (2, 0)]
        assert await log.read_blob(own.digest) == b"own"
        await log.drop_subjects([1])
        assert [await log.read_blob(blob.digest) for blob in (shared, own)] == [b"shared", None]
        assert (await log.read_subject(1), await log.query("SELECT * FROM derived")) == (
            [],
            [(2, 0)],
        )

    schema = "CREATE TABLE derived (subject INTEGER PRIMARY KEY, b); CREATE INDEX i ON derived (b);"
    changed = dataclasses.replace(TASKS, derived=Derived(schema, lambda _, r: (r.subject, r.name)))
    for _ in range(2):
        async with running(changed, disk) as log:
            assert await log.query("SELECT subject, b FROM derived") == [(2, "end")]
    assert sum(batch.derived_schema == schema for batch in disk.batches) == 1


@pytest.mark.parametrize("seed", range(10))
async def test_a_crash_loses_nothing_that_was_stored_whatever_the_disk_did(disk, seed):
    rng, ids, expected = random.Random(seed), iter(range(10**6)), {}
    for _ in range(5):
        async with running(TASKS, disk, crashes=True) as log:
            assert log.state == expected
            for _ in range(200):
                disk.is_full = rng.random() < 0.2
                if rng.random() < 0.3:
                    added = log.submit(lambda draft: draft.post(Add(), next(ids)))
                    added.add_done_callback(asyncio.Future.exception)
                elif log.state:
                    log.post(rng.choice([Step(), Step(), End()]), rng.choice(list(log.state)))
                await asyncio.sleep(rng.random() / 1000)
            disk.is_full = False
            await log.submit(lambda draft: None)
            await log.stored()
            expected = copy.deepcopy(log.state)


async def test_facts_that_may_linger_share_a_commit_unless_somebody_waits(disk):
    definition = dataclasses.replace(TASKS, may_linger=frozenset({Step}))
    now = asyncio.get_running_loop().time
    async with running(definition, disk) as log:
        log.post(Add("a"), 1)
        await log.stored()
        before = len(disk.batches)
        for _ in range(3):
            log.post(Step(), 1)
            await asyncio.sleep(0.001)
        assert len(disk.batches) == before
        await log.changed()
        assert [len(batch.events) for batch in disk.batches[before:]] == [3]

        start = now()
        log.post(Step(), 1)
        await log.stored()
        assert now() - start < 0.002 and log.stored_seq == 5
        log.post(Step(), 1)
    async with running(definition, disk) as log:
        assert log.stored_seq == 6
