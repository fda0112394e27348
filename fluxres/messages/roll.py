"""The requests of `resource roll` and `resource reboot`."""

import re
from typing import Literal

from msgspec import field

from fluxres.messages.resource import MAX_AHEAD_S, Terms
from fluxres.model.errors import InputError, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.wire.typed import Rpc, Seconds, Strict, Struct

MAX_COMMAND_BYTES = 2**16

Step = Literal["queued", "draining", "running", "done", "failed", "skipped"]
STEPS: tuple[Step, ...] = ("queued", "draining", "running", "done", "failed", "skipped")
Mode = Literal["active", "paused", "stopped", "canceled"]  # A failure stops a roll.


class Work(Strict):
    """What a roll does on each node."""

    command: list[str] | None = None  # None stands for the reboot program that root has named.
    restarts: bool = False  # Whether the command is to restart the node's broker.
    timeout: Seconds = 1800.0  # From the command's start until the node must be back and healthy.

    def __post_init__(self) -> None:
        if self.command is not None:
            whole = "".join(self.command).encode(errors="replace")
            if not any(self.command[:1]) or b"\0" in whole or len(whole) > MAX_COMMAND_BYTES:
                raise InputError(f"name a command with no NUL, of up to {MAX_COMMAND_BYTES} bytes")
        if not 0 < self.timeout <= MAX_AHEAD_S:
            raise InputError("the timeout must be above 0, and up to ten years")


class Problem(Struct):
    """Why some nodes failed or were skipped."""

    ranks: IdSet
    reason: str
    output: str = ""  # Guests do not get it.


class Progress(Struct, omit_defaults=True):
    id: int
    mode: Mode
    is_over: bool  # No node is in hand, and none will be unless the roll is resumed.
    max: int
    reason: str
    userid: int
    by: str
    ranks: IdSet
    nodelist: Hostlist
    steps: dict[Step, IdSet]
    problems: list[Problem] = field(default_factory=list)
    work: Work | None = None  # Guests do not get it.


class Roll(Rpc[Progress]):
    """Drain some nodes a few at a time, do some work on each once it is empty, and undrain it."""

    topic = "resource.roll"
    targets: str
    work: Work
    max: str = "1"  # How many nodes may be out at once: a number, or a share such as "10%".
    reason: str = ""
    by: str = ""
    deadline: Seconds | None = None  # From a node's drain, until the jobs still on it are ended.
    dry_run: bool = False

    def __post_init__(self) -> None:
        Terms(reason=self.reason, by=self.by, deadline=self.deadline)
        self.at_once(1)

    def at_once(self, nodes: int) -> int:
        """`max`, for so many targets. A share is rounded down, but never to 0."""
        if re.fullmatch(r"[1-9][0-9]{0,8}", text := self.max.strip()):
            return int(text)
        if (match := re.fullmatch(r"([0-9]{1,3}(\.[0-9]+)?)\s*%", text)) and 0 < float(
            match[1]
        ) <= 100:
            return max(1, int(nodes * float(match[1]) / 100))
        raise InputError(f"--max {quote(self.max)}: give 1 or more nodes, or a share such as 10%")


class Steer(Rpc[Progress]):
    """Pause, resume or cancel the roll. Commands that have begun run to their end."""

    topic = "resource.roll-steer"
    mode: Literal["active", "paused", "canceled"]
    by: str = ""

    def __post_init__(self) -> None:
        Terms(by=self.by)


class Watch(Rpc[Progress]):
    """The progress of the latest roll, at first and after each change."""

    topic = "resource.roll-watch"


class Incarnation(Struct):
    token: str


class Identify(Rpc[Incarnation]):
    """A token for one run, which is good until this rank's broker starts again."""

    topic = "resource.roll-identify"


class Result(Struct):
    ending: Literal["succeeded", "failed", "killed", "refused", "restarted"]
    reason: str = ""
    output: str = ""


class Run(Rpc[Result]):
    """Do a roll's work on this rank: once for each token, however often it is asked."""

    topic = "resource.roll-run"
    token: str
    work: Work
