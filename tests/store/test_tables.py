import contextlib
import errno
import sqlite3

import pytest

from fluxres.store.rows import FORMAT_VERSION
from fluxres.store.tables import Batch, Tables
from tests.errors import refused
from tests.shared import ROOT
from tests.store.disks import execute


def records(*numbers):
    return [(seq, seq + 0.5, "note", f'{{"text": "é{seq}"}}', None, None) for seq in numbers]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.sqlite"


@contextlib.contextmanager
def opened(path):
    tables = Tables(str(path))
    contents = tables.load()
    with contextlib.closing(tables):
        yield tables, contents


def contents_of(path):
    with opened(path) as (_, contents):
        return contents


def fill(path, *batch, **more):
    with opened(path) as (tables, _):
        tables.commit(Batch(*batch, **more))


def test_each_store_has_an_epoch_of_its_own_for_good(path):
    fill(path, [])
    epochs = [contents_of(one).meta.epoch for one in (path, path, path.with_name("other"))]
    assert epochs[0] == epochs[1] != epochs[2]


@pytest.mark.parametrize(("dropped", "kept"), [(0, [1, 2, 3, 9]), (3, [9])])
def test_opening_reads_the_last_checkpoint_and_what_follows_it(path, dropped, kept):
    fill(path, records(1, 2), (1, b"one"))
    fill(path, records(3, 9), (3, b"three"), drop_through=dropped, reserved=100)
    with opened(path) as (tables, stored):
        assert (stored.checkpoint, stored.events) == ((3, b"three"), records(9))
        assert (stored.meta.reserved, tables.read(0, 2**20)) == (100, records(*kept))


def test_format_1_becomes_3_with_its_first_write_and_keeps_everything(path):
    def version():
        with contextlib.closing(sqlite3.connect(path)) as other:
            return other.execute("PRAGMA user_version").fetchone()[0]

    dump = (ROOT / "tests/modules/resource/store-v1.sql").read_text()
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.executescript(dump)
    with opened(path) as (tables, before):
        history = tables.read(0, 2**20)
        assert (version(), len(history)) == (1, 14)
        tables.commit(Batch(records(15)))
    with opened(path) as (tables, after):
        assert (version(), after.meta[:2], after.checkpoint) == (
            3,
            before.meta[:2],
            before.checkpoint,
        )
        assert tables.read(0, 2**20) == history + records(15)


def test_a_page_has_at_least_one_record(path):
    fill(path, records(1, 5, 6))
    with opened(path) as (tables, _):
        assert tables.read(1, 1) == records(5)
        assert tables.read(6, 1) == []


def test_a_write_that_fails_midway_leaves_nothing(path):
    fill(path, [])
    with opened(path) as (tables, _):
        execute(path, "CREATE TRIGGER t BEFORE INSERT ON meta BEGIN SELECT raise(ABORT, 'no'); END")
        with pytest.raises(OSError, match="cannot write to"):
            tables.commit(Batch(records(1), (1, b""), reserved=100))
        execute(path, "DROP TRIGGER t")
        tables.commit(Batch(records(2)))
    stored = contents_of(path)
    assert (stored.meta.reserved, stored.checkpoint, stored.events) == (0, None, records(2))


def test_another_writer_is_named_as_the_cause(path):
    fill(path, [])
    with opened(path) as (tables, _), contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with refused(errno.EBUSY, "Close the program"):
            tables.commit(Batch(records(1)))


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
    fill(path, records(1, 2, 3), (1, b"state"))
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
    fill(path, records(*range(1, 500)))
    path.write_bytes(before := spoil(path.read_bytes()))
    with refused(errno.EIO, "damaged"):
        contents_of(path)
    assert path.read_bytes() == before
