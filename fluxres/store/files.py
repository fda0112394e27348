"""A store's files: they are private to their owner, and a copy can be told from the original.

A store that has been restored from a copy has forgotten numbers that it gave out. To notice that,
each store keeps a *stamp*: an empty file beside it, whose change time is recorded in the store.
No copying tool can carry a change time over.
"""

import contextlib
import glob
import os
import stat

_COMPANIONS = ("-wal", "-shm", "-journal")  # SQLite gives them the mode of their database.
_WAL_FLAG_OFFSET = 18  # https://sqlite.org/fileformat2.html, "File format version numbers".


def create_private(path: str) -> None:
    """Make an empty file that only its owner can read, in place of any that is there."""
    _remove(path)
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))


def tighten(path: str) -> None:
    """Take away the access that others have to a file and to its SQLite companions."""
    for name in (path, *_companions(path)):
        with contextlib.suppress(FileNotFoundError):
            if (mode := stat.S_IMODE(os.stat(name).st_mode)) & 0o077:
                os.chmod(name, mode & 0o700)


def create_database(path: str) -> None:
    """Make an empty database. It gets its name last, so a file of no bytes is a damaged one."""
    import sqlite3  # Only rank 0 needs it, and every broker imports this file.

    real = os.path.realpath(path)
    create_private(draft := f"{real}.new")
    with contextlib.closing(sqlite3.connect(draft)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    remove_companions(real)
    os.rename(draft, real)


def remove_companions(path: str) -> None:
    """SQLite would replay the write-ahead log of an earlier file into one with the same name."""
    for name in _companions(path):
        _remove(name)


def has_foreign_wal(path: str) -> bool:
    """Whether a backup, which has no write-ahead log, was put beside the log of another file."""
    if not os.path.exists(f"{os.path.realpath(path)}-wal"):
        return False
    with open(path, "rb") as file:
        file.seek(_WAL_FLAG_OFFSET)
        return file.read(2) == b"\x01\x01"


def sync(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def add_stamp(path: str) -> str:
    """Returns what the store must record. Older stamps stay until it has done so."""
    create_private(name := f"{path}.stamp-{os.urandom(4).hex()}")
    sync(os.path.dirname(os.path.abspath(path)))
    return _read_stamp(path, name)


def keep_only_stamp(path: str, stamp: str) -> None:
    for name in _stamp_files(path):
        if _read_stamp(path, name) != stamp:
            _remove(name)


def mark_as_copy(path: str) -> None:
    """Leave a stamp that the store has not recorded."""
    keep_only_stamp(path, "")
    create_private(f"{path}.stamp-copy")


def is_copy(path: str, stamp: str) -> bool:
    """A store of format 1 or 2 records no stamp, and is a copy only if it was marked as one."""
    if not stamp:
        return os.path.exists(f"{path}.stamp-copy")
    return all(_read_stamp(path, name) != stamp for name in _stamp_files(path))


def _stamp_files(path: str) -> list[str]:
    return glob.glob(f"{glob.escape(path)}.stamp-*")


def _read_stamp(path: str, name: str) -> str:
    return f"{name.rpartition('-')[2]}:{os.stat(name).st_ctime_ns}:{os.stat(path).st_ino}"


def _companions(path: str) -> list[str]:
    return [os.path.realpath(path) + suffix for suffix in _COMPANIONS]


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)
