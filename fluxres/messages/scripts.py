"""Prologs, epilogs and housekeeping."""

from typing import Literal

from fluxres.messages.exec import Key
from fluxres.model.idset import EMPTY, IdSet
from fluxres.wire.typed import Rpc, Struct

ScriptName = Literal["prolog", "epilog", "housekeeping"]


class ScriptFailure(Struct):
    ranks: IdSet
    wait_status: int
    text: str  # How the script ended, and its last line.
    outlasted_grace: bool = False  # Whether it had to be killed after SIGTERM.


class ScriptResults(Struct):
    failures: list[ScriptFailure]
    unreached: IdSet = EMPTY
    pending: IdSet = EMPTY  # Where it still runs.


class RunScript(Rpc[ScriptResults]):
    """Runs a script on some ranks, and answers when all are done. A repeat joins the first run."""

    topic = "exec.script"
    key: Key
    name: ScriptName
    ranks: IdSet
    command: tuple[str, ...]
    as_root: str
    environment: dict[str, str]
    timeout_s: float | None
    grace_s: float = 0.0  # From SIGTERM to SIGKILL, if it times out or is ended.
    exit_on_first_error: bool = False  # For a folder of the root service.
    wait_s: float | None = None  # Answer after this long, even if it still runs.
    kill: bool = False  # End it where it runs, and start it nowhere.


class KillHousekeeping(Rpc[None]):
    """Ends the housekeeping after one job or after all, which then counts as failed."""

    topic = "job-manager.housekeeping-kill"
    signum: int = 0  # For any but SIGKILL, the scripts first get SIGTERM.
    jobid: int | None = None
    ranks: str | None = None
