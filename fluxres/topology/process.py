"""Runs one child process to its end, with bounds on its output and on the wait for its death.

asyncio's own subprocesses need a thread for each child, and wait without limit for a killed one.
"""

import asyncio
import contextlib
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_CHUNK_BYTES = 2**18
_STDERR_KEPT_BYTES = 4096
_POLL_S = 0.001
_REAP_TIMEOUT_S = 0.25


class OutputTooLarge(Exception):
    pass


class Outcome(NamedTuple):
    status: int  # Minus the signal's number, if one ended the child.
    stdout: bytes
    stderr_tail: bytes


async def run(argv: Sequence[str], env: Mapping[str, str], max_output_bytes: int) -> Outcome:
    """The child is killed if this is cancelled, or if it writes more than `max_output_bytes`."""
    (out, child_out), (err, child_err) = socket.socketpair(), socket.socketpair()
    with out, err:
        with child_out, child_err:
            child = subprocess.Popen(
                argv,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=child_out.fileno(),
                stderr=child_err.fileno(),
                start_new_session=True,  # The terminal's signals are the caller's to handle.
            )
        out.setblocking(False)
        err.setblocking(False)
        tail = bytearray()
        loop = asyncio.get_running_loop()

        def keep_tail() -> None:
            with contextlib.suppress(BlockingIOError):
                if not (chunk := err.recv(_CHUNK_BYTES)):
                    loop.remove_reader(err)
                tail[:] = (tail + chunk)[-_STDERR_KEPT_BYTES:]

        loop.add_reader(err, keep_tail)
        try:
            stdout = await _read_all(out, max_output_bytes)
            status = await _exit_status(child)
            keep_tail()
            return Outcome(status, stdout, bytes(tail))
        finally:
            loop.remove_reader(err)
            await _kill(child)


async def _read_all(source: socket.socket, max_bytes: int) -> bytes:
    data = bytearray()
    while chunk := await asyncio.get_running_loop().sock_recv(source, _CHUNK_BYTES):
        data += chunk
        if len(data) > max_bytes:
            raise OutputTooLarge
    return bytes(data)


async def _exit_status(child: subprocess.Popen[bytes]) -> int:
    """For a child that has closed its output or was killed, so that a poll or two is the rule."""
    delay_s = _POLL_S
    while (status := child.poll()) is None:
        await asyncio.sleep(delay_s)
        delay_s = min(2 * delay_s, _REAP_TIMEOUT_S / 4)
    return status


async def _kill(child: subprocess.Popen[bytes]) -> None:
    """A child stuck in a driver outlives SIGKILL. `subprocess` reaps it at some later spawn."""
    child.kill()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_REAP_TIMEOUT_S):
            await _exit_status(child)
