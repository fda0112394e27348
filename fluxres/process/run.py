"""Runs one command to its end, with bounds on its time and on its output.

asyncio's own subprocesses need a thread for each child, and wait without limit for a killed one.
"""

import asyncio
import contextlib
import errno
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import fluxres
from fluxres.model.errors import InputError, quote
from fluxres.process.errors import cannot_run
from fluxres.process.tree import memory_file

_PIPE_BYTES = 2**20  # The most that a pipe can hold.
_FIRST_POLL_S, _LAST_POLL_S = 0.001, 0.05
_WATCHDOG_EXIT_S = 2.0
_KILLED_EXIT_S = 0.25


class Outcome(NamedTuple):
    status: int | None  # None if the time ran out. Minus the signal's number, if one ended it.
    stdout: bytes = b""  # Past `max_output_bytes`, each loses its middle.
    stderr: bytes = b""
    truncated: bool = False  # Whether stdout did.
    outlasted_grace: bool = False  # Whether it got SIGTERM, and then needed SIGKILL.

    @property
    def ending(self) -> str:
        """How it ended, in words that follow the command's name."""
        if self.status is None:
            return "timed out"
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


def helper_argv(module: str, *numbers: int) -> list[str]:
    """The command that calls `main(*numbers)` of one of our modules in a fast, bare Python."""
    root = os.path.dirname(os.path.dirname(fluxres.__file__))
    program = f"import sys; sys.path.append({root!r}); from {module} import main; main(*{numbers})"
    return [sys.executable, "-I", "-S", "-c", program]


async def run_command(
    argv: Sequence[str],
    *,
    timeout_s: float | None,
    env: Mapping[str, str | None] | None = None,
    stdin: bytes = b"",
    max_output_bytes: int = 2**16,
    merge_output: bool = False,
    watchdog: bool = True,
    grace_s: float = 0.0,
    stop: asyncio.Event | None = None,
) -> Outcome:
    """`env` changes this process's environment, and None there removes a variable.

    If the command cannot be started, OSError says why. It is killed with all its descendants when
    the time is up, when this call is cancelled, and when this process dies. If it exits by itself,
    what it left running is neither killed nor waited for.

    Setting `stop` has the time end now. With `grace_s`, SIGTERM comes then, and SIGKILL that much
    later.

    That takes a watchdog process. A helper program of ours can do without, to start sooner. Then
    it alone is killed, and that happens also as soon as its output is truncated.
    """
    environment = {k: v for k, v in {**os.environ, **(env or {})}.items() if v is not None}
    check_command(argv, environment)
    control, childs_end = socket.socketpair()
    with control, _Output(max_output_bytes) as stdout, _Output(max_output_bytes) as stderr:
        with childs_end, open(memory_file("stdin"), "rb") as stdin_file:
            os.pwrite(stdin_file.fileno(), stdin, 0)
            fd = childs_end.fileno()
            child = subprocess.Popen(
                helper_argv("fluxres.process.watchdog", fd) if watchdog else argv,
                env=environment,
                stdin=stdin_file,
                stdout=stdout.writer,
                stderr=stdout.writer if merge_output else stderr.writer,
                pass_fds=[fd],
                start_new_session=True,  # The terminal's signals are the caller's to handle.
            )
        control.setblocking(False)
        deadline = asyncio.timeout(timeout_s)
        status: int | None = None
        has_started = outlasted_grace = False
        stopping = asyncio.create_task(_expire_when_set(stop, deadline)) if stop else None
        try:
            async with deadline:
                if watchdog:
                    has_started = bool(await start_watched(control, argv, environment))
                    status = os.waitstatus_to_exitcode(await watchdogs_answer(control, argv[0]))
                else:
                    status = await _wait_unwatched(child, control, stdout)
        except TimeoutError:
            if not deadline.expired():
                raise
            outlasted_grace = has_started and grace_s > 0 and not await _terminate(control, grace_s)
        finally:
            if stopping:
                stopping.cancel()
            control.close()  # The watchdog takes this as it takes this process's death.
            if not watchdog:
                child.kill()
            # A child that is stuck in a driver outlives this. `subprocess` reaps it later.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_WATCHDOG_EXIT_S if watchdog else _KILLED_EXIT_S):
                    await exit_status(child)
        return Outcome(
            status, stdout.finish(), stderr.finish(), stdout.is_truncated, outlasted_grace
        )


async def _expire_when_set(stop: asyncio.Event, deadline: asyncio.Timeout) -> None:
    await stop.wait()
    if not deadline.expired():
        deadline.reschedule(0)


async def _terminate(control: socket.socket, grace_s: float) -> bool:
    """Have a watchdog send SIGTERM. Returns whether the command ended within the grace."""
    try:
        async with asyncio.timeout(grace_s):
            control.send(b"T")
            await asyncio.get_running_loop().sock_recv(control, 1)
    except (TimeoutError, ConnectionError) as error:
        return isinstance(error, ConnectionError)
    return True


def check_command(argv: Sequence[str], environment: Mapping[str, str]) -> None:
    with contextlib.suppress(UnicodeError):
        if argv and argv[0] and b"\0" not in os.fsencode("".join([*argv, *environment.values()])):
            return
    raise InputError(f"cannot run {quote(' '.join(argv))}: name a program, in text with no NUL")


async def start_watched(control: socket.socket, argv: Sequence[str], env: Mapping[str, str]) -> int:
    """Give a watchdog its command. Returns the command's pid."""
    with contextlib.suppress(ConnectionError):
        order = marshal.dumps((list(argv), dict(env)))
        await asyncio.get_running_loop().sock_sendall(control, order)
    if (answer := await watchdogs_answer(control, argv[0])) < 0:
        raise OSError(-answer, cannot_run(argv[0], OSError(-answer, os.strerror(-answer))))
    return answer


async def watchdogs_answer(control: socket.socket, program: str) -> int:
    """The number on the watchdog's next line."""
    line = b""
    with contextlib.suppress(ConnectionError):
        while byte := await asyncio.get_running_loop().sock_recv(control, 1):
            if byte == b"\n":
                return int(line)
            line += byte
    raise OSError(errno.ECHILD, f"the process that watched {quote(program)} died")


async def _wait_unwatched(
    child: subprocess.Popen[bytes], control: socket.socket, stdout: "_Output"
) -> int | None:
    """The end of `control` tells of the exit at once, unless a grandchild has inherited it."""
    while child.poll() is None and not stdout.is_truncated:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_POLL_S):
                await asyncio.get_running_loop().sock_recv(control, 1)
                await exit_status(child)
    return child.returncode


async def exit_status(child: subprocess.Popen[bytes]) -> int:
    """For a child that is exiting or was told to, so that a poll or two is the rule."""
    pause_s = _FIRST_POLL_S
    while (status := child.poll()) is None:
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, _LAST_POLL_S)
    return status


class _Output:
    """A pipe that is read in the background. It keeps the start and the end of what comes."""

    def __init__(self, max_bytes: int) -> None:
        self._reader, self.writer = os.pipe()
        self.is_truncated = False
        self._max_bytes, self._start, self._end = max_bytes, bytearray(), bytearray()

    def __enter__(self) -> Self:
        os.set_blocking(self._reader, False)
        asyncio.get_running_loop().add_reader(self._reader, self._read)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.get_running_loop().remove_reader(self._reader)
        os.close(self._reader)
        os.close(self.writer)

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data, room = os.read(self._reader, _PIPE_BYTES), self._max_bytes // 2 - len(self._start)
            self._start += data[:room]
            self._end += data[room:]
        if (excess := len(self._start) + len(self._end) - self._max_bytes) > 0:
            del self._end[:excess]
            self.is_truncated = True

    def finish(self) -> bytes:
        self._read()
        return bytes(self._start + self._end)
