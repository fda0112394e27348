"""Runs a site's command for a broker module, with bounds on its time and on its output."""

import asyncio
import contextlib
import errno
import marshal
import os
import signal
import sys
from asyncio.subprocess import PIPE
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fluxres.model.errors import InputError, quote
from fluxres.process.errors import cannot_run

_WARDEN = os.path.join(os.path.dirname(__file__), "warden.py")
_GRACE_S = 10.0  # For the warden to start, and to kill.
_CANCEL_S = 2.0


class Outcome(NamedTuple):
    status: int | None  # None if the time ran out. Minus the signal's number, if one ended it.
    stdout: bytes = b""  # Past `max_output_bytes`, each loses its middle.
    stderr: bytes = b""
    truncated: bool = False  # Whether stdout did.

    @property
    def ending(self) -> str:
        """How it ended, in words that follow the command's name."""
        if self.status is None:
            return "timed out"
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


async def run_command(
    argv: Sequence[str],
    *,
    timeout_s: float,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    max_output_bytes: int = 2**16,
    merge_output: bool = False,
) -> Outcome:
    """`env` adds to the broker's environment. If it cannot be started, OSError says why.

    It is killed with all its descendants when the time is up, this is cancelled, or the broker
    dies. If it exits by itself, what it left running is neither killed nor waited for.
    """
    environment = {**os.environ, **(env or {})}
    try:
        is_valid = (
            argv and argv[0] and b"\0" not in os.fsencode("".join([*argv, *environment.values()]))
        )
    except UnicodeError:
        is_valid = False
    if not is_valid:
        raise InputError(f"cannot run {quote(' '.join(argv))}: name a program, in text with no NUL")
    order = (list(argv), environment, stdin, timeout_s, max_output_bytes, merge_output)
    warden = await asyncio.create_subprocess_exec(
        *[sys.executable, "-I", "-S", _WARDEN],
        stdin=PIPE,
        stdout=PIPE,
        env=environment,
        start_new_session=True,
    )
    assert warden.stdin and warden.stdout
    try:
        warden.stdin.write(marshal.dumps(order))
        async with asyncio.timeout(timeout_s + _GRACE_S):
            answer = await warden.stdout.read()
    except TimeoutError:
        return Outcome(None)
    finally:
        warden.stdin.close()  # The warden takes that as it takes the broker's death.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CANCEL_S):
                await warden.stdout.read()
                await warden.wait()
    try:
        result = marshal.loads(answer)
    except EOFError:
        raise OSError(errno.ECHILD, f"the process that watched {quote(argv[0])} died") from None
    if isinstance(result, int):
        raise OSError(result, cannot_run(argv[0], OSError(result, os.strerror(result))))
    return Outcome(*result)
