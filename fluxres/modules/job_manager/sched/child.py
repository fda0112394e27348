"""One process of a scheduler. It loads its plugin first, and connects when its stdin is closed."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import sys
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import Awaitable, Callable
from typing import Protocol

from fluxres.model.errors import InputError
from fluxres.modules.job_manager.sched.hangs import HangReport

_START_S = 40.0  # For Python to start, before the process watches its own time.
_MAX_LINE_BYTES = 2**16
_CHECK_S = 0.25


class Child(Protocol):
    """The simulation has its own."""

    pid: int

    @property
    def returncode(self) -> int | None: ...

    async def attend(self, report: HangReport) -> str:
        """Let it connect, and log what it prints until it exits. Returns its last line."""

    async def kill(self) -> None: ...


LoadChild = Callable[[str, str, float, logging.Logger], Awaitable[Child]]


async def load_child(choice: str, uri: str, timeout_s: float, log: logging.Logger) -> Child:
    """Returns once the plugin has loaded. Raises InputError if it does not."""
    ours, theirs = socket.socketpair()
    variables = {"FLUXRES_URI": uri, "FLUX_URI": uri, "FLUXRES_SCHED_TIMEOUT_S": str(timeout_s)}
    with ours:
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *[sys.executable, "-P", "-u", "-m", "fluxres.sched.main", choice],
                str(theirs.fileno()),
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                pass_fds=[theirs.fileno()],
                env=os.environ | variables,
                start_new_session=True,
            )
        child = _Child(process, choice, log)
        ours.setblocking(False)
        try:
            async with asyncio.timeout(min(timeout_s + _START_S, sys.maxsize)):
                word = await asyncio.get_running_loop().sock_recv(ours, _MAX_LINE_BYTES)
        except TimeoutError:
            word = f"it did not load within {timeout_s:g} s".encode()
        except BaseException:
            await child.kill()
            raise
    if word.strip() == b"ok":
        return child
    await child.kill()
    if not (problem := word.decode(errors="replace").strip()):
        await child.attend(report := HangReport())
        problem = report.describe(timeout_s) if report.has_hung else "it died"
        problem += " while it was being imported"
    raise InputError(f"cannot load the scheduler {choice}: {problem}")


class _Child:
    def __init__(self, process: Process, name: str, log: logging.Logger) -> None:
        self.pid, self._process, self._name, self._log = process.pid, process, name, log

    @property
    def returncode(self) -> int | None:
        return self._process.returncode

    async def attend(self, report: HangReport) -> str:
        process = self._process
        assert process.stdin and process.stdout
        process.stdin.close()
        last, rest, has_exited = "it exited", b"", False
        while not has_exited:  # A child of its own may keep the pipe open for ever.
            has_exited = process.returncode is not None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_S):
                    while (data := await process.stdout.read(_MAX_LINE_BYTES)) or rest:
                        *lines, rest = (rest + data).split(b"\n")
                        if not data or len(rest) > _MAX_LINE_BYTES:
                            lines, rest = [*lines, rest], b""
                        for line in filter(None, lines):
                            last = line.decode(errors="replace")
                            level = logging.WARNING if last[:9] == "warning: " else logging.INFO
                            self._log.log(level, "%s: %s", self._name, last)
                            report.read(last)
                    await process.wait()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return last

    async def kill(self) -> None:
        process = self._process
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        # `wait` also waits for the pipe, which a daemon may hold.
        while process.returncode is None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_S):
                    await process.wait()
