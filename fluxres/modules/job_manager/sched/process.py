"""Keeps the chosen scheduler's process running."""

import asyncio
import os
import signal

from fluxres.broker.context import Context
from fluxres.config.sched import DEFAULT_SCHEDULER, sched_timeout_s
from fluxres.model.errors import InputError, describe
from fluxres.modules.job_manager.sched.child import Child, LoadChild
from fluxres.modules.job_manager.sched.hangs import HangReport

NONE = "none"
MAX_FAILURES = 5

_NOT_ITS_FAULT = (-signal.SIGKILL, -signal.SIGTERM, os.EX_TEMPFAIL)
_HEALTHY_S = 30.0  # A run of this length wipes the slate.
_FIRST_DELAY_S, _LAST_DELAY_S = 0.02, 1.0


class SchedulerProcess:
    def __init__(self, context: Context, load_child: LoadChild) -> None:
        self.choice = ""  # A name or a path; empty until one is needed.
        self.failure = ""  # Why it was given up.
        self.hang = ""  # Which scheduler this one stands in for, and where that one hung.
        self.restarts = 0
        self._before = ""  # The scheduler that ran before this one.
        self._config, self._services, self._log = context.config, context.services, context.log
        self._spawn, self._clock, self._load_child = context.spawn, context.clock, load_child
        self._process: Child | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._one_at_a_time = asyncio.Lock()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.returncode is None else None

    @property
    def _timeout_s(self) -> float:
        return sched_timeout_s(self._config.site.config)

    async def use(self, choice: str) -> None:
        """If the new plugin does not load, this raises InputError, and the old one goes on."""
        async with self._one_at_a_time:
            before = self.choice if self.pid else ""
            await self._use(choice)
            self._before = self._before if before == choice else before

    async def _use(self, choice: str) -> None:
        process = None if choice == NONE else await self._load(choice)
        try:
            await self.stop()
        finally:
            self.choice, self.failure, self.restarts, self._process = choice, "", 0, process
            self.hang = ""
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
            await (await self._load(choice)).kill()

    async def stop(self) -> None:
        if self._supervisor:
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor])
        if self._process:
            await self._process.kill()

    async def _load(self, choice: str) -> Child:
        return await self._load_child(
            choice, self._config.settings.uri(0), self._timeout_s, self._log
        )

    async def _supervise(self, process: Child) -> None:
        failures, delay_s = 0, _FIRST_DELAY_S
        while True:
            started_at = self._clock.monotonic()
            last_words = await process.attend(report := HangReport())
            if report.has_hung:
                last_words = report.describe(self._timeout_s)
                if self.choice != DEFAULT_SCHEDULER:
                    self._fall_back(last_words)
                    failures = -1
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

    def _fall_back(self, how_it_hung: str) -> None:
        """A plugin that hangs would do so again, so the one before it or the default takes over."""
        other, self._before = self._before or DEFAULT_SCHEDULER, ""
        self.hang = (
            f"the scheduler {self.choice} failed: {how_it_hung}. {other} runs in its place. "
            "Mend it, or raise sched.timeout, and run 'fluxres sched use NAME'"
        )
        self.choice = other
        self._log.error("%s", self.hang)

    def _give_up(self, why: str) -> None:
        self.failure = f"{why}. Mend it, and run 'fluxres sched use NAME'"
        self._log.error("%s", self.failure)
