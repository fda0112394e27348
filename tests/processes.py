"""The processes of jobs: hold them at a gate, and see whether they live."""

import fcntl
from pathlib import Path

from tests.instance import wait_for


class Gate:
    """A task that runs `script` notes its pid, and then waits until the gate is opened."""

    def __init__(self, folder):
        self._pids, lock = folder / "gate.pids", folder / "gate.lock"
        self._lock = lock.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.script = f"echo $$ >>{self._pids}; flock -s {lock} true"

    @property
    def pids(self):
        return numbers(self._pids)

    def await_tasks(self, count=1):
        wait_for(lambda: len(self.pids) >= count)
        return self.pids

    def open(self):
        self._lock.close()


def numbers(path):
    """The numbers that jobs have appended to this file so far."""
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def is_alive(pid):
    try:
        return _stat(pid)[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def parent_of(pid):
    return int(_stat(pid)[1])


def await_death(pids):
    wait_for(lambda: not any(map(is_alive, pids)))
