"""A command under a watchdog, whose standard streams are pipes to this process."""

import asyncio
import contextlib
import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import Self

from fluxres.model.errors import quote
from fluxres.process.run import exit_status, helper_argv, start_watched, watchdogs_answer

_WATCHDOG_EXIT_S = 2.0


class Watched:
    """If the `async with` is left while the command runs, it is killed with all its descendants."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: str | None) -> None:
        self._argv, self._env, self._cwd = argv, env, cwd

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as closing:
            self._control, childs_end = socket.socketpair()
            closing.enter_context(self._control)
            with childs_end:
                self._watchdog = child = self._start_watchdog(childs_end.fileno())
            closing.push_async_callback(self._reap)
            assert child.stdin and child.stdout and child.stderr
            self.stdin, self.stdout, self.stderr = child.stdin, child.stdout, child.stderr
            for pipe in (self.stdin, self.stdout, self.stderr):
                os.set_blocking(closing.enter_context(pipe).fileno(), False)
            self._control.setblocking(False)
            self.pid = await start_watched(self._control, self._argv, self._env)
            self._closing = closing.pop_all()
        return self

    def _start_watchdog(self, control: int) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                helper_argv("fluxres.process.watchdog", control),
                env={"PATH": self._env.get("PATH", os.defpath)},  # Where it looks for the program.
                cwd=self._cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[control],
                start_new_session=True,
            )
        except OSError as error:
            if self._cwd is None or error.filename != self._cwd:
                raise
            text = f"cannot work in the folder {quote(self._cwd)}: {error.strerror}"
            raise OSError(error.errno, text) from None

    async def wait(self) -> int:
        """The command's wait status."""
        return await watchdogs_answer(self._control, self._argv[0])

    async def _reap(self) -> None:
        self._control.close()  # The watchdog takes this as the order to kill.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WATCHDOG_EXIT_S):
                await exit_status(self._watchdog)

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()
