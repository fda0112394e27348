import contextlib
import errno
import sqlite3

import pytest

from fluxres.model.eventlog import Event
from fluxres.store.database import Checkpoint, Database, Record
from fluxres.store.rows import FORMAT_VERSION
from fluxres.store.store import Store
from tests.errors import refused
from tests.shared import ROOT


def records(*numbers):
    return [Record(seq, Event(seq + 0.5, "note", {"text": f"é\n{seq}"})) for seq in numbers]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.sqlite"


@contextlib.contextmanager
def opened(path):
    database = Database(str(path))
    contents = database.open()
    with contextlib.closing(database):
        yield database, contents


def contents_of(path):
    with opened(path) as (_, contents):
        return contents


def fill(path, *batch):
    with opened(path) as (database, _):
        database.append(*batch)


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute(statement)


def test_each_store_has_an_epoch_of_its_own_for_good(path):
    fill(path, [], None, None)
    first = contents_of(path)
    assert first[1:] == (0, None, [], False)
    assert first.epoch == contents_of(path).epoch != contents_of(path.with_name("other")).epoch


@pytest.mark.parametrize("attachment", [None, {}, {"R": [1]}])
def test_records_come_back_as_they_were_written(path, attachment):
    written = [record._replace(attachment=attachment) for record in records(1, 2, 9)]
    fill(path, written, None, 100)
    assert contents_of(path)[1:] == (100, None, written, False)


@pytest.mark.parametrize(("prune", "kept"), [(False, [1, 2, 3, 4]), (True, [4])])
def test_opening_reads_the_last_checkpoint_and_what_follows_it(path, prune, kept):
    fill(path, records(1, 2), Checkpoint(1, {"n": 1}), None)
    fill(path, records(3, 4), Checkpoint(3, {"n": 3}), None, prune)
    with opened(path) as (database, contents):
        assert (contents.checkpoint, contents.records) == (Checkpoint(3, {"n": 3}), records(4))
        assert database.read(0, 2**20) == records(*kept)


def test_format_1_becomes_3_with_its_first_write_and_keeps_everything(path):
    def version():
        with contextlib.closing(sqlite3.connect(path)) as other:
            return other.execute("PRAGMA user_version").fetchone()[0]

    dump = (ROOT / "tests/modules/resource/store-v1.sql").read_text()
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.executescript(dump)
    with opened(path) as (database, before):
        history = database.read(0, 2**20)
        assert (version(), len(history)) == (1, 14)
        database.append(records(15), None, None)
    with opened(path) as (database, after):
        assert (version(), after[:3]) == (3, before[:3])
        assert database.read(0, 2**20) == history + records(15)


def test_a_page_has_at_least_one_record(path):
    fill(path, records(1, 5, 6), None, None)
    with opened(path) as (database, _):
        assert database.read(1, 1) == records(5)
        assert database.read(6, 1) == []


def test_a_write_that_fails_midway_leaves_nothing(path):
    fill(path, [], None, None)
    with opened(path) as (database, _):
        execute(path, "CREATE TRIGGER t BEFORE INSERT ON meta BEGIN SELECT raise(ABORT, 'no'); END")
        with pytest.raises(OSError, match="cannot write to"):
            database.append(records(1), Checkpoint(1, {}), 100)
        execute(path, "DROP TRIGGER t")
        database.append(records(2), None, None)
    assert contents_of(path)[1:] == (0, None, records(2), False)


def test_another_writer_is_named_as_the_cause(path):
    fill(path, [], None, None)
    with opened(path) as (database, _), contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with refused(errno.EBUSY, "Close the program"):
            database.append(records(1), None, None)


@pytest.mark.parametrize(
    ("statement", "errnum", "text"),
    [
        (f"PRAGMA user_version = {FORMAT_VERSION + 1}", errno.EPROTO, "upgrade fluxres"),
        ("PRAGMA application_id = 7", errno.EPROTO, "not a fluxres store"),
        ("DELETE FROM meta", errno.EIO, "damaged"),
        ("DROP TABLE events", errno.EIO, "damaged"),
        ("UPDATE checkpoint SET state = x'c1'", errno.EIO, "damaged"),
        ("UPDATE events SET context = '{' WHERE seq = 2", errno.EIO, "event 2.*damaged"),
        ("UPDATE events SET context = '[]' WHERE seq = 3", errno.EIO, "event 3.*damaged"),
        ("UPDATE events SET name = 'nose' WHERE seq = 1", errno.EIO, "event 1 .*checksum"),
        ("UPDATE events SET timestamp = 9 WHERE seq = 2", errno.EIO, "event 2 .*checksum"),
        ("UPDATE events SET seq = 4 WHERE seq = 3", errno.EIO, "event 4 .*checksum"),
        ("UPDATE events SET context = CAST(x'ff' AS TEXT)", errno.EIO, "event 1 .*checksum"),
        ("UPDATE events SET checksum = NULL WHERE seq = 2", errno.EIO, "event 2 .*checksum"),
        ("UPDATE checkpoint SET seq = 2", errno.EIO, "the checkpoint .*checksum"),
        ("UPDATE meta SET reserved = 1", errno.EIO, "meta.*checksum"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_untouched(path, statement, errnum, text):
    fill(path, records(1, 2, 3), Checkpoint(1, {}), None)
    execute(path, statement)
    before, names = path.read_bytes(), set(path.parent.iterdir())
    with refused(errnum, f"{path}.*{text}"):
        contents_of(path)
    assert path.read_bytes() == before
    assert set(path.parent.iterdir()) == names


@pytest.mark.parametrize(
    "spoil", [lambda data: b"text" + data[4:], lambda data: data[:5000], lambda _: b""]
)
def test_a_damaged_file_is_refused_untouched(path, spoil):
    fill(path, records(*range(1, 500)), None, None)
    path.write_bytes(before := spoil(path.read_bytes()))
    with refused(errno.EIO, "damaged"):
        contents_of(path)
    assert path.read_bytes() == before


async def test_the_store_does_the_same_from_an_event_loop(path):
    store = Store(str(path))
    await store.open()
    await store.append(records(1, 2), reserved=9)
    assert await store.read(1, 2**20) == records(2)
    await store.close()
    assert contents_of(path).reserved == 9
