"""The folders that a broker uses when `--rundir` or `--statedir` is not given."""

import os
import tempfile

from fluxres.model.errors import InputError, inert

SYSTEM_FOLDER = "/var/lib/fluxres"

_MAX_TMPDIR_BYTES = 70  # A socket's whole path may have 107.


def make_rundir() -> str:
    """A new temporary folder, with a path that is short enough for the sockets in it."""
    folder = tempfile.gettempdir()
    is_short = len(os.fsencode(folder)) <= _MAX_TMPDIR_BYTES
    return tempfile.mkdtemp(prefix="fluxres-", dir=folder if is_short else "/tmp")


def default_statedir(host: str, rundir: str) -> str:
    """A folder that outlasts a reboot. `host` is rank 0's, as a home may be shared by clusters."""
    if rundir and os.path.exists(os.path.join(rundir, "resource.sqlite")):
        raise InputError(
            f"--rundir {inert(rundir)} holds a store, and a reboot may empty that folder: "
            "move its *.sqlite* files to a lasting folder, and name that with --statedir"
        )
    if folders := os.environ.get("STATE_DIRECTORY"):  # From systemd's StateDirectory=.
        return folders.split(":")[0]
    if os.getuid() == 0 or os.access(SYSTEM_FOLDER, os.W_OK):
        return SYSTEM_FOLDER
    base = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):  # The XDG specification says to ignore a relative path.
        base = os.path.expanduser("~/.local/state")
    return os.path.join(base, "fluxres", host)
