"""One log's rows in one SQLite file. Every call blocks, and none knows what an event means.

Failures raise OSError, with a text that names the file and the mend.
"""

import contextlib
import errno
import itertools
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fluxres.store import files, rows
from fluxres.store.rows import DAMAGED, FORMAT_VERSION, EventRow, Meta, verified, with_checksum

IN_MEMORY = ":memory:"

_BUSY_TIMEOUT_S = 0.5
_EVENTS_VERIFIED_AT_START = 5000  # Older ones are verified when they are read.
_ROWS_PER_INSERT = (256, 64, 16)  # Fewer rows go in one. Each size is a statement to prepare.
_SUBJECTS = "subject IN (SELECT value FROM json_each(?))"


class Stored(NamedTuple):
    """All that is needed to rebuild a state."""

    version: int  # The store's format, or 0 if there is no store yet.
    meta: Meta
    is_restored: bool = False  # Whether this is a copy, which may lack later events.
    checkpoint: tuple[int, bytes] | None = None  # The last event that it covers, and the state.
    entries: Sequence[tuple[int, bytes]] = ()  # The rest of the checkpoint, by subject.
    events: Sequence[EventRow] = ()  # Those after the checkpoint.
    derived_schema: str = ""

    @property
    def last_seq(self) -> int:
        return self.events[-1][0] if self.events else self.checkpoint[0] if self.checkpoint else 0

    def has_derived(self, schema: str) -> bool:
        """Whether the table `derived` was made with these statements."""
        return self.derived_schema.replace(";", " ").split() == schema.replace(";", " ").split()


@dataclass
class Batch:
    """What one transaction writes. Its deletions come before its additions."""

    events: list[EventRow] = field(default_factory=list)
    checkpoint: tuple[int, bytes] | None = None
    entries: dict[int, bytes | None] = field(default_factory=dict)  # None deletes an entry.
    blobs: dict[str, bytes] = field(default_factory=dict)  # By digest.
    blob_uses: list[tuple[int, str]] = field(default_factory=list)  # Subject and digest.
    derived: list[tuple[Any, ...]] = field(default_factory=list)
    derived_schema: str = ""  # If set, the table `derived` is made anew with these statements.
    reserved: int | None = None
    void_after: int | None = None  # Delete the events above this: they were never published.
    drop_through: int = 0  # Delete the events up to this one.
    replacements: Sequence[EventRow] = ()  # Events that stand in for those.
    drop_subjects: Sequence[int] = ()
    is_routine: bool = True  # If not, a restored store counts as restored afterwards too.


class Tables:
    """Nothing is written before the first `commit`, so a start that fails changes nothing."""

    def __init__(self, path: str) -> None:
        self.path, self.meta = path, Meta(os.urandom(16).hex())
        self._connection: sqlite3.Connection | None = None
        self._version, self._is_stamped = 0, False
        self._next_stamp = ""  # Made, but not recorded yet. A commit that is retried uses it.

    @property
    def _db(self) -> sqlite3.Connection:
        """Without `load`, the connection only reads. It may do so beside the writer."""
        if self._connection is None:
            self._connection = connect(self.path, "ro")
        return self._connection

    def load(self) -> Stored:
        """Open the store to write, if it exists."""
        with self._explained("open"):
            if self._connection is None and not os.path.exists(self.path):
                return Stored(0, self.meta)
            try:
                return self._load()
            except BaseException:
                self.close()
                raise

    def _connect_to_write(self) -> None:
        if self.path != IN_MEMORY:
            if not os.path.exists(self.path):
                files.create_database(self.path)
            elif not os.path.getsize(self.path):
                raise ValueError("the file is empty")
            elif files.has_foreign_wal(self.path):
                files.remove_companions(self.path)
        self._connection = db = connect(self.path, "rw")
        self._version = rows.format_of(db, self.path)
        if self.path != IN_MEMORY:
            files.tighten(self.path)
            if self._version >= 3 and db.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                files.mark_as_copy(self.path)  # It is a backup, put back without its stamp.
        db.create_function("checksum", -1, rows.checksum)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = ON")  # Or a recovery would find dropped rows again.

    def _load(self) -> Stored:
        if self._connection is None:
            self._connect_to_write()
        if not self._version:
            return Stored(0, self.meta)
        (row,) = self._db.execute("SELECT * FROM meta").fetchall()
        self.meta = Meta(*verified(row, 4, "the table `meta`"))
        if not isinstance(self.meta.reserved, int):  # Formats 1 and 2 have no checksum.
            raise ValueError("the table `meta` has no number in `reserved`")
        if is_restored := self.path != IN_MEMORY and files.is_copy(self.path, self.meta.stamp):
            self.meta = self.meta._replace(epoch=os.urandom(16).hex())
        row = self._db.execute("SELECT * FROM checkpoint").fetchone()
        checkpoint = row and verified(row, 2, "the checkpoint")
        covered, entries = checkpoint[0] if checkpoint else 0, []
        if self._version >= 3:
            query = "SELECT * FROM events WHERE seq <= ? ORDER BY seq DESC LIMIT ?"
            for row in self._db.execute(query, [covered, _EVENTS_VERIFIED_AT_START]).fetchall():
                rows.event_row(row)
            place = "the checkpoint of {0}"
            entries = [verified(row, 2, place) for row in self.query("SELECT * FROM entries")]
        events = self.read(covered, max_bytes=2**63)
        made = self.query("SELECT sql FROM sqlite_master WHERE tbl_name = 'derived' AND sql <> ''")
        schema = ";".join(sql for (sql,) in made)
        return Stored(self._version, self.meta, is_restored, checkpoint, entries, events, schema)

    def commit(self, batch: Batch) -> Meta:
        """Write all of the batch or none. Once this returns, it survives a power cut."""
        with self._explained("write to"):
            if self._connection is None:
                self._connect_to_write()
            meta = self.meta
            if batch.reserved is not None:
                meta = meta._replace(reserved=batch.reserved)
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:  # Commits, or rolls back.
                self._upgrade()
                meta = meta._replace(dropped=max(meta.dropped, self._delete(batch)))
                self._add(batch)
                if (
                    needs_stamp := batch.is_routine
                    and not self._is_stamped
                    and self.path != IN_MEMORY
                ):
                    self._next_stamp = self._next_stamp or files.add_stamp(self.path)
                    meta = meta._replace(stamp=self._next_stamp)
                if meta != self.meta or self._version < FORMAT_VERSION:
                    self._db.execute("DELETE FROM meta")
                    self._insert("meta", [with_checksum(tuple(meta))])
        self.meta, self._version = meta, FORMAT_VERSION
        if needs_stamp:
            self._next_stamp, self._is_stamped = "", True
            with contextlib.suppress(OSError):  # An old stamp does no harm.
                files.keep_only_stamp(self.path, meta.stamp)
        return meta

    def _upgrade(self) -> None:
        if self._version < FORMAT_VERSION:
            for statement in (*(() if self._version else rows.FORMAT_2), *rows.TO_FORMAT_3):
                self._db.execute(statement)

    def _delete(self, batch: Batch) -> int:
        """Returns the last event that retention dropped."""
        execute, dropped = self._db.execute, batch.drop_through
        if batch.void_after is not None:
            execute("DELETE FROM events WHERE seq > ?", [batch.void_after])
        if batch.drop_through:
            execute("DELETE FROM events WHERE seq <= ?", [batch.drop_through])
        if batch.derived_schema:
            execute("DROP TABLE IF EXISTS derived")
            for statement in batch.derived_schema.split(";"):
                execute(statement)
        if ended := [subject for subject, state in batch.entries.items() if state is None]:
            execute(f"DELETE FROM entries WHERE {_SUBJECTS}", [json.dumps(ended)])
        if batch.drop_subjects:
            ids = [json.dumps(list(batch.drop_subjects))]
            (last,) = execute(f"SELECT max(seq) FROM events WHERE {_SUBJECTS}", ids).fetchone()
            dropped = max(dropped, last or 0)
            execute(
                "DELETE FROM blobs"
                f" WHERE digest IN (SELECT digest FROM blob_uses WHERE {_SUBJECTS})"
                " AND NOT EXISTS (SELECT 1 FROM blob_uses"
                f" WHERE digest = blobs.digest AND NOT {_SUBJECTS})",
                ids * 2,
            )
            has_derived = self.query("SELECT 1 FROM sqlite_master WHERE name = 'derived'")
            for table in ("events", "blob_uses", *(["derived"] if has_derived else [])):
                execute(f"DELETE FROM {table} WHERE {_SUBJECTS}", ids)
        return dropped

    def _add(self, batch: Batch) -> None:
        kept = (row for row in batch.events if row[0] > batch.drop_through)
        self._insert("events", [*map(with_checksum, kept), *map(with_checksum, batch.replacements)])
        if batch.checkpoint:
            self._db.execute("DELETE FROM checkpoint")
            self._insert("checkpoint", [with_checksum(batch.checkpoint)])
        self._insert("entries", [with_checksum(e) for e in batch.entries.items() if e[1]])
        self._insert("blobs", list(batch.blobs.items()), on_conflict="IGNORE")
        self._insert("blob_uses", batch.blob_uses, on_conflict="IGNORE")
        self._insert("derived", batch.derived)

    def _insert(
        self, table: str, values: Sequence[Sequence[Any]], on_conflict: str = "REPLACE"
    ) -> None:
        """Many rows go in one statement. `executemany` would wait for the GIL after each row."""
        done = 0
        while left := len(values) - done:
            count = next((size for size in _ROWS_PER_INSERT if size <= left), left)
            marks = ",".join([f"({','.join('?' * len(values[0]))})"] * count)
            columns = list(itertools.chain.from_iterable(values[done : done + count]))
            self._db.execute(f"INSERT OR {on_conflict} INTO {table} VALUES {marks}", columns)
            done += count

    def read(self, after: int, max_bytes: int) -> list[EventRow]:
        """The next events: at least one if there is one, and about `max_bytes` of them."""
        page = []
        query = "SELECT * FROM events WHERE seq > ? ORDER BY seq"
        with self._explained("read"), contextlib.closing(self._db.execute(query, [after])) as found:
            for row in found:
                page.append(rows.event_row(row))
                max_bytes -= 64 + len(row[3]) + len(row[4] or "")
                if max_bytes <= 0:
                    break
        return page

    def last_dropped(self) -> int:
        return Meta(*self.query("SELECT * FROM meta")[0][:4]).dropped

    def read_subject(self, subject: int) -> list[EventRow]:
        found = self.query("SELECT * FROM events WHERE subject = ? ORDER BY seq", [subject])
        with self._explained("read"):
            return list(map(rows.event_row, found))

    def read_blob(self, digest: str) -> bytes | None:
        for (data,) in self.query("SELECT data FROM blobs WHERE digest = ?", [digest]):
            with self._explained("read"):
                return rows.verified_blob(digest, data)
        return None

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._explained("read"):
            return self._db.execute(sql, parameters).fetchall()

    def hold_still(self) -> None:
        """Later reads see the store as it is now."""
        self.query("BEGIN")
        self.query("SELECT epoch FROM meta")

    def close(self) -> None:
        if self._connection is None:
            return
        if self._is_stamped:  # With a new stamp, a copy that was made during this run is a copy.
            self._is_stamped = False
            with contextlib.suppress(OSError):
                self.commit(Batch())
        self._connection.close()
        self._connection, self._is_stamped = None, False

    @contextlib.contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, TypeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            errnum, mend = _MENDS.get(code, (errno.EIO, DAMAGED))
            raise OSError(errnum, f"cannot {action} {self.path}: {error}. {mend}") from None
        except OSError as error:
            if error.filename is None:  # It is explained already.
                raise
            mend = _FREE_SPACE if error.errno in (errno.ENOSPC, errno.EDQUOT) else _CHECK_ACCESS
            text = f"cannot {action} {self.path}: {error.strerror}. {mend}"
            raise OSError(error.errno, text) from None


def connect(path: str, mode: str) -> sqlite3.Connection:
    uri = path if path == IN_MEMORY else f"{Path(path).absolute().as_uri()}?mode={mode}"
    timeout_s = _BUSY_TIMEOUT_S if mode == "rw" else 5.0
    db = sqlite3.connect(uri, timeout=timeout_s, isolation_level=None, uri=True)
    db.text_factory = partial(str, errors="replace")  # The checksum then names the damaged row.
    return db


_FREE_SPACE = "Free some space on that disk, and try again"
_CHECK_ACCESS = "Check the permissions of the file and its folder"
_MENDS = {
    sqlite3.SQLITE_FULL: (errno.ENOSPC, _FREE_SPACE),
    sqlite3.SQLITE_IOERR: (errno.EIO, "Check that the disk works and is not full, and try again"),
    sqlite3.SQLITE_BUSY: (errno.EBUSY, "Close the program that is writing to it, and try again"),
    sqlite3.SQLITE_CANTOPEN: (errno.EACCES, _CHECK_ACCESS),
    sqlite3.SQLITE_READONLY: (errno.EACCES, _CHECK_ACCESS),
    sqlite3.SQLITE_PERM: (errno.EACCES, _CHECK_ACCESS),
}
