"""Copies of a store. The original is never written."""

import contextlib
import errno
import os
import shutil
import sqlite3

from fluxres.store import files
from fluxres.store.lock import is_locked
from fluxres.store.tables import connect


def copy_store(path: str, copy: str) -> None:
    """One moment's state, even while an instance writes. Otherwise the bytes, damaged or not."""
    files.create_private(copy)
    if is_locked(os.path.dirname(path)):
        _copy_live(path, copy)
    else:
        shutil.copyfile(path, copy)
        wal = f"{os.path.realpath(path)}-wal"
        if os.path.exists(wal) and not files.has_foreign_wal(path):
            files.create_private(f"{copy}-wal")
            shutil.copyfile(wal, f"{copy}-wal")
    finish_copy(copy)


def _copy_live(path: str, copy: str) -> None:
    try:
        with (
            contextlib.closing(connect(path, "ro")) as live,
            contextlib.closing(connect(copy, "rw")) as target,
        ):
            live.backup(target)
    except sqlite3.Error as error:
        raise OSError(
            errno.EIO, f"cannot copy {path}: {error}. Check the space and the modes"
        ) from None


def finish_copy(copy: str) -> None:
    """A copy is one file, with no write-ahead log."""
    with contextlib.suppress(sqlite3.Error), contextlib.closing(connect(copy, "rw")) as db:
        db.execute("PRAGMA journal_mode = DELETE")
    files.mark_as_copy(copy)
