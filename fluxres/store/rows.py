"""The stored format: the tables of a store, and the checksum that ends each of their rows."""

import contextlib
import errno
import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import msgspec

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"fxrs")

# Formats 1 and 2 have these tables. A new store is made with them, and then upgraded.
FORMAT_2 = (
    "CREATE TABLE meta (epoch TEXT NOT NULL, reserved INTEGER NOT NULL)",
    "CREATE TABLE checkpoint (seq INTEGER NOT NULL, state BLOB NOT NULL)",
    "CREATE TABLE events (seq INTEGER PRIMARY KEY, timestamp REAL NOT NULL,"
    " name TEXT NOT NULL, context TEXT NOT NULL, attachment TEXT)",
    f"PRAGMA application_id = {APPLICATION_ID}",
)
TO_FORMAT_3 = (
    "ALTER TABLE meta ADD COLUMN dropped INTEGER",
    "ALTER TABLE meta ADD COLUMN stamp TEXT",
    "ALTER TABLE meta ADD COLUMN checksum INTEGER",
    "ALTER TABLE checkpoint ADD COLUMN checksum INTEGER",
    "UPDATE checkpoint SET checksum = checksum(seq, state)",
    "ALTER TABLE events ADD COLUMN subject INTEGER",
    "ALTER TABLE events ADD COLUMN checksum INTEGER",
    "UPDATE events SET checksum = checksum(seq, timestamp, name, context, attachment, NULL)",
    "CREATE INDEX events_by_subject ON events (subject) WHERE subject IS NOT NULL",
    "CREATE TABLE entries (subject INTEGER PRIMARY KEY, state BLOB NOT NULL, checksum INTEGER)",
    "CREATE TABLE blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE blob_uses (subject INTEGER, digest TEXT, UNIQUE (subject, digest))",
    "CREATE INDEX blob_uses_by_digest ON blob_uses (digest)",
    "PRAGMA user_version = 3",
)

DAMAGED = (
    "The store is damaged: restore it from a backup, or run 'fluxres store recover' on its folder"
)
FAULTS = (LookupError, TypeError, ValueError, AttributeError)  # What a damaged row may raise.

EventRow = tuple[int, float, str, str, str | None, int | None]
"""seq, timestamp, name, context, attachment and subject. The context and attachment are JSON."""

_encode = msgspec.msgpack.encode


class Meta(NamedTuple):
    epoch: str  # Names this history of events. A restored store gets a new one.
    reserved: int = 0  # No sequence number above this was ever given out.
    dropped: int = 0  # The last event that retention has dropped.
    stamp: str = ""  # See files.py.


def checksum(*columns: object) -> int:
    """The CRC-32 of a row's columns, as a MessagePack array."""
    return zlib.crc32(_encode(columns))


def with_checksum(row: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*row, zlib.crc32(_encode(row)))


def verified(row: Sequence[Any], width: int, place: str) -> tuple[Any, ...]:
    """The first `width` columns. A checksum follows them, except in formats 1 and 2."""
    columns = tuple(row[:width])
    if len(row) > width and row[width] != zlib.crc32(_encode(columns)):
        raise ValueError(f"{place.format(*row)} does not match its checksum")
    return columns


def event_row(row: Sequence[Any]) -> EventRow:
    columns = verified(row, 6, "event {0} ({2!r:.40})")
    return cast(EventRow, columns if len(columns) == 6 else (*columns, None))


def digest_of(blob: bytes) -> str:
    return hashlib.sha256(blob).hexdigest()


def verified_blob(digest: str, blob: bytes) -> bytes:
    if digest_of(blob) != digest:
        raise ValueError(f"blob {digest} does not match its checksum")
    return blob


@contextlib.contextmanager
def reporting_damage(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise OSError(errno.EIO, f"cannot read {path}: {error}. {DAMAGED}") from None


def format_of(db: sqlite3.Connection, path: str) -> int:
    """0 if the file has no tables yet. Another program's file, or a newer format, is refused."""
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if version > FORMAT_VERSION and application == APPLICATION_ID:
        raise OSError(
            errno.EPROTO,
            f"{path} has store format {version}, and this fluxres reads up to "
            f"{FORMAT_VERSION}: upgrade fluxres, or use another --statedir",
        )
    if tables and application != APPLICATION_ID:
        raise OSError(
            errno.EPROTO, f"{path} is not a fluxres store: move it away, or use another --statedir"
        )
    return max(version, 1) if tables else 0


def first_number_after_restore(now: float, per_second: int = 10**6) -> int:
    """A number above all that a lost history can have given out, at `per_second` or fewer."""
    return int(now * per_second)
