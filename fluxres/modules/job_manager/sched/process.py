"""Keeps the chosen scheduler's process running."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from asyncio.subprocess import PIPE, STDOUT, Process

from fluxres.broker.context import Context
from fluxres.config.sched import DEFAULT_SCHEDULER
from fluxres.model.errors import InputError, describe

NONE = "none"
MAX_FAILURES = 5

_NOT_ITS_FAULT = (-signal.SIGKILL, -signal.SIGTERM, os.EX_TEMPFAIL)
_LOAD_TIMEOUT_S = 60.0
_HEALTHY_S = 30.0  # A run of this length wipes the slate.
_FIRST_DELAY_S, _LAST_DELAY_S = 0.02, 1.0
_MAX_LINE_BYTES = 2**16
_CHECK_S = 0.25


class SchedulerProcess:
    """A new process loads its plugin first, and connects only when told to by a closed stdin."""

    def __init__(self, context: Context) -> None:
        self.choice = ""  # A name or a path; empty until one is needed.
        self.failure = ""  # Why it was given up.
        self.restarts = 0
        self._config, self._services, self._log = context.config, context.services, context.log
        self._spawn, self._clock = context.spawn, context.clock
        self._process: Process | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._one_at_a_time = asyncio.Lock()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.returncode is None else None

    async def use(self, choice: str) -> None:
        """If the new plugin does not load, this raises InputError, and the old one goes on."""
        async with self._one_at_a_time:
            await self._use(choice)

    async def _use(self, choice: str) -> None:
        process = None if choice == NONE else await self._load(choice)
        try:
            await self.stop()
        finally:
            self.choice, self.failure, self.restarts, self._process = choice, "", 0, process
            self._supervisor = self._spawn(self._supervise(process)) if process else None

    def start_default(self) -> None:
        """Unless a scheduler was chosen already, or was started by hand."""
        if not self.choice and "sched" not in self._services:
            self.start_soon(DEFAULT_SCHEDULER)

    def start_soon(self, choice: str) -> None:
        """For when no process runs. A plugin that does not load is given up, with no error here."""

        async def start() -> None:
            async with self._one_at_a_time:  # Another may be loading, and may fail to.
                if self.choice == choice and self._supervisor is None:
                    try:
                        await self._use(choice)
                    except (InputError, OSError) as error:
                        self._give_up(describe(error))

        self.choice = choice
        self._spawn(start())

    async def check(self, choice: str) -> None:
        """Raise InputError if the plugin does not load. The running one is left alone."""
        if choice != NONE:
            await _kill(await self._load(choice))

    async def stop(self) -> None:
        if self._supervisor:
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor])
        if self._process:
            await _kill(self._process)

    async def _load(self, choice: str) -> Process:
        uri, (ours, theirs) = self._config.settings.uri(0), socket.socketpair()
        with ours:
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *[sys.executable, "-P", "-u", "-m", "fluxres.sched.main", choice],
                    str(theirs.fileno()),
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=STDOUT,
                    pass_fds=[theirs.fileno()],
                    env=os.environ | {"FLUXRES_URI": uri, "FLUX_URI": uri},
                    start_new_session=True,
                )
            ours.setblocking(False)
            try:
                async with asyncio.timeout(_LOAD_TIMEOUT_S):
                    word = await asyncio.get_running_loop().sock_recv(ours, _MAX_LINE_BYTES)
            except TimeoutError:
                word = f"it did not load within {_LOAD_TIMEOUT_S:g} s".encode()
            except BaseException:
                await _kill(process)
                raise
        if word.strip() == b"ok":
            return process
        await _kill(process)
        problem = word.decode(errors="replace").strip() or "it died while it was being imported"
        raise InputError(f"cannot load the scheduler {choice}: {problem}")

    async def _supervise(self, process: Process) -> None:
        failures, delay_s = 0, _FIRST_DELAY_S
        while True:
            started_at = self._clock.monotonic()
            last_words = await self._attend(process)
            if self._clock.monotonic() - started_at > _HEALTHY_S:
                failures, delay_s = 0, _FIRST_DELAY_S
            if (code := process.returncode or 0) < 0:
                last_words = f"killed by {signal.strsignal(-code)}"
            failures += code not in _NOT_ITS_FAULT
            if failures >= MAX_FAILURES:
                self._give_up(f"the scheduler {self.choice} failed {failures} times: {last_words}")
                return
            self._log.warning("restarting the scheduler %s: %s", self.choice, last_words)
            await asyncio.sleep(delay_s)
            self.restarts, delay_s = self.restarts + 1, min(2 * delay_s, _LAST_DELAY_S)
            try:
                process = self._process = await self._load(self.choice)
            except (InputError, OSError) as error:
                self._give_up(describe(error))
                return

    async def _attend(self, process: Process) -> str:
        """Let it connect, and log what it prints until it exits. Returns its last line."""
        assert process.stdin and process.stdout
        process.stdin.close()
        last = "it exited"
        while process.returncode is None:  # A child of its own may keep the pipe open for ever.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_S):
                    while data := await process.stdout.read(_MAX_LINE_BYTES):
                        for line in filter(None, data.decode(errors="replace").splitlines()):
                            self._log.info("%s: %s", self.choice, last := line)
                    await process.wait()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return last

    def _give_up(self, why: str) -> None:
        self.failure = f"{why}. Mend it, and run 'fluxres sched use NAME'"
        self._log.error("%s", self.failure)


async def _kill(process: Process) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    while process.returncode is None:  # `wait` also waits for the pipe, which a daemon may hold.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _CHECK_S)
