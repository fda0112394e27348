"""One eventlog in one SQLite file. Every call blocks: `Store` keeps them off the event loop."""

import contextlib
import errno
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from fluxres.model.eventlog import Event

# Format 2 has the tables of 1, but events and checkpoint keys that a reader of 1 would lose.
FORMAT_VERSION = 2
FAULTS = (LookupError, TypeError, ValueError, AttributeError)  # What a damaged record may raise.

_APPLICATION_ID = int.from_bytes(b"fxrs")
_BUSY_TIMEOUT_S = 0.5
_TABLES = (
    "CREATE TABLE meta (epoch TEXT NOT NULL, reserved INTEGER NOT NULL)",
    "CREATE TABLE checkpoint (seq INTEGER NOT NULL, state BLOB NOT NULL)",
    "CREATE TABLE events (seq INTEGER PRIMARY KEY, timestamp REAL NOT NULL,"
    " name TEXT NOT NULL, context TEXT NOT NULL, attachment TEXT)",
)


class Record(NamedTuple):
    seq: int
    event: Event
    attachment: dict[str, Any] | None = None  # Data that goes with the event but is not part of it.


class Checkpoint(NamedTuple):
    seq: int  # The last event that `state` covers.
    state: dict[str, Any]


class Contents(NamedTuple):
    """All that is needed to rebuild a state."""

    epoch: str
    reserved: int  # No number above this was ever given out.
    checkpoint: Checkpoint | None
    records: list[Record]  # Those after the checkpoint.


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        self._is_marked = False

    def open(self) -> Contents:
        with self._explained("open"):
            if self.path != ":memory:":
                self._make_file()
            self._db = sqlite3.connect(self.path, timeout=_BUSY_TIMEOUT_S, isolation_level=None)
            try:
                self._prepare()
                return self._contents()
            except BaseException:
                self._db.close()
                raise

    def open_to_read(self) -> None:
        """Beside the process that writes it."""
        with self._explained("open"):
            self._db = connect_to_read(self.path)

    def hold_still(self) -> None:
        """Later reads see the store as it is now."""
        with self._explained("read"):
            self._db.execute("BEGIN")
            self._db.execute("SELECT epoch FROM meta")

    def _make_file(self) -> None:
        """It gets its name once it has a header. So an empty one has lost its content."""
        if not os.path.exists(real := os.path.realpath(self.path)):
            with contextlib.closing(sqlite3.connect(draft := f"{real}.new")) as db:
                db.execute("PRAGMA journal_mode = WAL")
            os.rename(draft, real)
        elif not os.path.getsize(self.path):
            raise ValueError("the file is empty")

    def check_format(self, db: sqlite3.Connection) -> bool:
        """Whether it has its tables yet. Another program's file, or a newer format, is refused."""
        application, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if version > FORMAT_VERSION and application == _APPLICATION_ID:
            raise OSError(
                errno.EPROTO,
                f"{self.path} has store format {version}, and this fluxres reads up to "
                f"{FORMAT_VERSION}: upgrade fluxres, or use another --statedir",
            )
        if tables and application != _APPLICATION_ID:
            raise OSError(
                errno.EPROTO,
                f"{self.path} is not a fluxres store: move it away, or use another --statedir",
            )
        return bool(tables)

    def _prepare(self) -> None:
        tables = self.check_format(self._db)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        if not tables:
            with self._transaction():
                for statement in _TABLES:
                    self._db.execute(statement)
                self._db.execute("INSERT INTO meta VALUES (?, 0)", [os.urandom(16).hex()])
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _contents(self) -> Contents:
        epoch, reserved = self._db.execute("SELECT epoch, reserved FROM meta").fetchone()
        row = self._db.execute("SELECT seq, state FROM checkpoint").fetchone()
        checkpoint = Checkpoint(row[0], msgpack.unpackb(row[1])) if row else None
        records = self.read(checkpoint.seq if checkpoint else 0, max_bytes=2**63)
        return Contents(epoch, reserved, checkpoint, records)

    def append(
        self,
        records: Sequence[Record],
        checkpoint: Checkpoint | None,
        reserved: int | None,
        prune: bool = False,
    ) -> None:
        """Write all of this or none. Once this returns, it survives a crash or a power cut."""
        rows = [_row(record) for record in records]
        with self._explained("write to"), self._transaction():
            # A commit that failed in its last step may have reached the disk all the same.
            self._db.executemany("INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?, ?)", rows)
            if checkpoint:
                self._db.execute("DELETE FROM checkpoint")
                state = msgpack.packb(checkpoint.state)
                self._db.execute("INSERT INTO checkpoint VALUES (?, ?)", [checkpoint.seq, state])
                if prune:  # The checkpoint stands in for the events that it covers.
                    self._db.execute("DELETE FROM events WHERE seq <= ?", [checkpoint.seq])
            if reserved is not None:
                self._db.execute("UPDATE meta SET reserved = ?", [reserved])
            if not self._is_marked:  # Only now, so that a start that fails leaves the old format.
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._is_marked = True

    def replace_through(self, record: Record) -> None:
        """Put `record` in the place of all events up to its number, which the checkpoint covers."""
        with self._explained("write to"), self._transaction():
            self._db.execute("PRAGMA secure_delete = ON")  # Or a salvage would find them again.
            self._db.execute("DELETE FROM events WHERE seq <= ?", [record.seq])
            self._db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", _row(record))

    def read(self, after: int, max_bytes: int) -> list[Record]:
        """The next records: at least one if there is one, and about `max_bytes` of them."""
        records = []
        query = "SELECT * FROM events WHERE seq > ? ORDER BY seq"
        with self._explained("read"), contextlib.closing(self._db.execute(query, [after])) as rows:
            for seq, timestamp, name, context, more in rows:
                records.append(decode_row(seq, timestamp, name, context, more))
                max_bytes -= 64 + len(context) + len(more or "")
                if max_bytes <= 0:
                    break
        return records

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:  # Commits, or rolls back.
            yield

    @contextlib.contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, TypeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            errnum, mend = _MENDS.get(code, (errno.EIO, DAMAGED))
            raise OSError(errnum, f"cannot {action} {self.path}: {error}. {mend}") from None


def connect_to_read(path: str) -> sqlite3.Connection:
    uri = f"{Path(path).absolute().as_uri()}?mode=ro"
    return sqlite3.connect(uri, uri=True, isolation_level=None)


def _row(record: Record) -> tuple[int, float, str, str, str | None]:
    seq, (timestamp, name, context), more = record
    return seq, timestamp, name, json.dumps(context), None if more is None else json.dumps(more)


def decode_row(seq: int, timestamp: float, name: str, context: str, more: str | None) -> Record:
    try:
        entry = {"timestamp": timestamp, "name": name, "context": json.loads(context)}
        return Record(seq, Event.from_json(entry), None if more is None else json.loads(more))
    except (ValueError, TypeError) as error:
        raise ValueError(f"event {seq}: {error}") from None


DAMAGED = (
    "The store is damaged: restore it from a backup, or run 'fluxres store recover' on its folder"
)
_NO_ACCESS = errno.EACCES, "Check the permissions of the file and its folder"
_MENDS = {
    sqlite3.SQLITE_FULL: (errno.ENOSPC, "Free some space on that disk, and try again"),
    sqlite3.SQLITE_IOERR: (errno.EIO, "Check that the disk works and is not full, and try again"),
    sqlite3.SQLITE_BUSY: (errno.EBUSY, "Close the program that is writing to it, and try again"),
    sqlite3.SQLITE_CANTOPEN: _NO_ACCESS,
    sqlite3.SQLITE_READONLY: _NO_ACCESS,
    sqlite3.SQLITE_PERM: _NO_ACCESS,
}
