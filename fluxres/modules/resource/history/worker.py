"""The process that answers one question, so that no broker waits for it, or shares a GIL with it.

Its arguments are the store's path and the question's name. JSON goes in and comes out.
"""

import contextlib
import errno
import fcntl
import gc
import json
import os
import sqlite3
import sys
from typing import Any

from fluxres.model.errors import InputError, describe
from fluxres.modules.resource.history import answers, report
from fluxres.modules.resource.history.index import Index, discard
from fluxres.store.tables import Tables

INDEX_NAME = "history.sqlite"

_QUESTIONS: dict[str, Any] = {
    "history": answers.history,
    "status-at": answers.status_at,
    "report": report.report,
    "cuts": answers.cuts,
    "update": lambda index: {},
}


def answer(store: str, question: str, **details: Any) -> dict[str, Any]:
    path = os.path.join(os.path.dirname(store), INDEX_NAME)
    try:
        try:
            return _answer(store, path, question, details)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
                raise
            discard(path)
            return _answer(store, path, question, details)
    except sqlite3.Error as error:
        text = f"cannot use {path}: {error}. Check the space and the modes of its folder"
        raise OSError(errno.EIO, text) from None


def _answer(store: str, path: str, question: str, details: dict[str, Any]) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(contextlib.closing(Tables(store)))
        with open(os.open(f"{path}.lock", os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            index = Index(path, log)
            stack.callback(index.db.close)
            index.update()
            if question == "cuts":
                index.forget_dropped()
            index.db.execute("BEGIN")  # From here on, others' changes are not seen.
            index.db.execute("SELECT seq FROM head")
            log.hold_still()
        return dict(_QUESTIONS[question](index, **details))


def main(store: str, question: str) -> int:
    gc.set_threshold(100_000)  # Rows make no cycles, and a report reads many.
    try:
        sys.stdout.write(json.dumps(answer(store, question, **json.load(sys.stdin))))
    except (OSError, InputError) as error:
        sys.stdout.write(json.dumps([getattr(error, "errno", errno.EINVAL), describe(error)]))
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
