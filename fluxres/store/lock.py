"""One instance at a time for each state folder."""

import errno
import fcntl
import os

from fluxres.store.files import tighten

_STATE_FILES = (
    "resource.sqlite",
    "jobs.sqlite",
    "pool.sqlite",
    "history.sqlite",
    "history.sqlite.lock",
)


def lock_folder(
    folder: str, flag: str = "--statedir", name: str = "lock", mode: int = 0o700
) -> int:
    """Make the folder if it is missing, and hold it until the returned descriptor is closed.

    Stores in it that others can read are made private, also those that this run will not open.
    The kernel lets go when the holder dies, so there is never a stale lock to remove.
    """
    try:
        os.makedirs(folder, mode=mode, exist_ok=True)
        for file in (name, *_STATE_FILES):
            tighten(os.path.join(folder, file))
        fd = os.open(os.path.join(folder, name), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        cause = "it is not a folder" if error.errno == errno.EEXIST else error.strerror
        raise OSError(
            error.errno,
            f"cannot use {flag} {folder}: {cause}. Name a folder that you may write",
        ) from None
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        raise OSError(
            errno.EBUSY,
            f"{flag} {folder} is in use by another instance: "
            "shut that one down, or name another folder",
        ) from None
    return fd


def is_locked(statedir: str) -> bool:
    try:
        with open(os.path.join(statedir, "lock")) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
