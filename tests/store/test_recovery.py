"""Opening, checking and recovering real files, for any definition."""

import contextlib
import dataclasses
import errno
import shutil
import sqlite3
from pathlib import Path

import pytest

from fluxres.model.idset import IdSet
from fluxres.store import recovery
from fluxres.store.disk import FileDisk
from fluxres.store.events import Blob
from tests.errors import refused
from tests.store.disks import execute
from tests.store.logs import LAMPS, TASKS, Add, End, Step, Task, history, running, switch_on

BLOB = Blob.of(b"environment")
LEFT = {id_: Task(f"task {id_}", 1) for id_ in range(1, 6)}


def recovered(definition, path, problem):
    assert problem in "\n".join(recovery.check(definition, path, 1.0))
    assert problem in "\n".join(recovery.recover(definition, path, f"{path}.new", 1.0))
    assert recovery.check(definition, f"{path}.new", 1.0) == []
    return FileDisk(f"{path}.new")


@pytest.fixture
async def tasks(tmp_path):
    """Task 0 has ended. A checkpoint covers all but the last event, which is a step of task 5."""
    async with running(TASKS, FileDisk(path := str(tmp_path / "tasks"))) as log:
        for id_ in range(6):
            log.post(Add(f"task {id_}"), id_, blobs=[BLOB])
        for event, id_ in [*((Step(), id_) for id_ in range(5)), (End(), 0)]:
            log.post(event, id_)
        await log.stored()
        log.post(Step(), 5)
    assert recovery.check(TASKS, path, 1.0) == []
    return path


@pytest.mark.parametrize(
    ("damage", "problem", "state"),
    [
        ("UPDATE events SET name = 'stop' WHERE seq = 13", "event 13", LEFT | {5: Task("task 5")}),
        ("UPDATE events SET context = '{ }' WHERE seq = 8", "event 8", LEFT),
        ("UPDATE entries SET state = x'7b7d' WHERE subject = 2", "checkpoint of 2", LEFT),
        ("UPDATE checkpoint SET seq = 11", "the checkpoint", LEFT),
        ("DELETE FROM checkpoint", "the checkpoint is missing", LEFT),
        ("UPDATE meta SET epoch = 'x'", "meta", LEFT),
        ("DROP TABLE meta", "meta", LEFT),
    ],
)
async def test_damage_stops_the_start_and_recovery_saves_the_rest(tasks, damage, problem, state):
    execute(tasks, damage)
    with refused(errno.EIO, f"{problem}.*store recover"):
        async with running(TASKS, FileDisk(tasks)):
            pass
    async with running(TASKS, recovered(TASKS, tasks, problem)) as log:
        assert log.state == state and log.is_restored
        assert await log.query("SELECT * FROM derived") == [(0, 1)]
        assert await log.read_blob(BLOB.digest) == BLOB.data


async def test_pages_are_carved_and_the_owner_has_the_last_word(tasks):
    Path(tasks).write_bytes(b"\xff" * 200 + Path(tasks).read_bytes()[200:])
    ending = dataclasses.replace(TASKS, after_damage=lambda draft: draft.post(End(), 1))
    async with running(TASKS, recovered(ending, tasks, "SQLite cannot read it whole")) as log:
        assert log.state == {id_: task for id_, task in LEFT.items() if id_ != 1}
        assert await log.query("SELECT * FROM derived") == [(0, 1), (1, 1)]


async def test_a_damaged_blob_is_named(tasks):
    execute(tasks, "UPDATE blobs SET data = x'00'")
    async with running(TASKS, FileDisk(tasks)) as log:
        with refused(errno.EIO, f"blob {BLOB.digest}"):
            await log.read_blob(BLOB.digest)
    async with running(TASKS, recovered(TASKS, tasks, BLOB.digest)) as log:
        assert await log.read_blob(BLOB.digest) is None


async def test_an_event_that_is_safer_kept_survives_a_changed_letter(tmp_path):
    async with running(LAMPS, FileDisk(path := str(tmp_path / "lamps"))) as log:
        for id_ in (1, 2):
            await log.submit(switch_on(id_, note=f"lamp {id_}"))
    execute(path, "UPDATE events SET context = replace(context, 'lamp 2', 'limp 2')")
    async with running(LAMPS, recovered(LAMPS, path, "event 2 ('on')")) as log:
        assert log.state == IdSet([1, 2])


async def test_a_copy_gets_a_new_epoch_and_higher_numbers_once(tasks, tmp_path):
    shutil.copy(tasks, copy := str(tmp_path / "copy"))
    runs = []
    for path in (tasks, copy, copy):
        async with running(TASKS, FileDisk(path)) as log:
            runs.append((log.is_restored, log.epoch, log.post(Step(), 1).seq))
    original, restored, later = runs
    assert (original[0], original[2], restored[0]) == (False, 14, True)
    assert restored[1] != original[1] and restored[2] > 10**15
    assert later == (False, restored[1], restored[2] + 1)


async def test_an_owner_converts_an_old_format_whole_or_not_at_all(tmp_path):
    execute(
        path := str(tmp_path / "jobs"), (Path(__file__).parent / "format-2/jobs.sql").read_text()
    )
    assert recovery.check(TASKS, path, 1.0) == []
    shutil.copy(path, damaged := f"{path}.damaged")
    async with running(TASKS, FileDisk(path)) as log:
        assert (log.state, log.is_restored) == ({3: Task("detached")}, False)
        assert [record.name for record in await history(log)] == [*["add", "end"] * 2, "add"]
        assert await log.query("SELECT subject FROM derived") == [(1,), (2,)]

    execute(damaged, "UPDATE events SET context = '{\"id\": 9}' WHERE seq = 6")
    with refused(errno.EIO, "a record of format 2: KeyError"):
        async with running(TASKS, FileDisk(damaged)):
            pass
    with contextlib.closing(sqlite3.connect(damaged)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    async with running(TASKS, recovered(TASKS, damaged, "2 events are lost")) as log:
        assert list(log.state) == [2]
