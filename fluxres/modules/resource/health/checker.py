"""Runs the health check as `schedule.py` says, and hands the results to `verdicts.py`."""

import asyncio
import contextlib
import errno
import logging
import os
from collections.abc import Callable

from fluxres.broker.changed import Changed
from fluxres.broker.module import Context, Request, rpc
from fluxres.config.health import Health
from fluxres.messages import resource as messages
from fluxres.messages.health import RunCheck
from fluxres.model.errors import brief, describe
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.health import verdicts
from fluxres.modules.resource.health.schedule import (
    EVERYONE,
    Schedule,
    absent,
    set_aside,
    subjects,
    turns,
)
from fluxres.modules.resource.health.sick import SickNodes
from fluxres.modules.resource.state import State

MAX_FAULTS_SHOWN = 100

_STARTS_AT_ONCE, _REASONS_AT_ONCE = 128, 256  # Between two turns of the event loop.
_GATHER_S = 1.0  # How long a verdict waits for others, to share their events.
_RETRY_S = 1.0
_MAX_REFUSALS = 10  # A broker that shuts down refuses too, for a moment.
_NO_MODULE = "its module is not loaded here. Run 'fluxres module load health'"
_logger = logging.getLogger("health")


class Checker:
    def __init__(
        self,
        context: Context,
        log: Log,
        sick: SickNodes,
        on_change: Callable[[], None],
        changed: Changed,
    ) -> None:
        """`changed` is notified after each call of `on_change`, and each change of the state."""
        self._context, self._log, self._on_change, self._changed = context, log, on_change, changed
        self._sick, self._health = sick, self._configured()
        self._schedule, self._memory = Schedule(EVERYONE), verdicts.Memory()
        self._running: dict[int, asyncio.Task[None]] = {}
        self._waiting: dict[int, str] = {}  # Verdicts that are not yet stored.
        self._judging = EMPTY  # The ranks whose verdicts are on their way to the disk.
        self._faults: dict[int, str] = {}  # Of the ranks whose last check failed.
        # The ranks that the cap protects. Each has passed since its broker started, or was up when
        # a reload added the check.
        self._proven = EMPTY
        self._set_aside = EMPTY  # Since their last pass, which therefore proves nothing.
        self._fatal = EMPTY  # Their last check has said that the cap must not protect them.
        self._judged_at: float | None = None
        self._has_verdicts, self._is_idle = asyncio.Event(), asyncio.Event()

    def _configured(self) -> Health | None:
        site = self._context.config.site
        return None if site.simulate else site.health

    def pending(self, state: State) -> IdSet:
        return self._schedule.unchecked & subjects(state) if self._health else EMPTY

    def check_now(self, ranks: IdSet) -> None:
        """Run the check on these ranks without waiting for their turn."""
        self._schedule.hasten(ranks)
        self._on_change()

    def check_anew(self, ranks: IdSet) -> None:
        """Keep these ranks pending until a check that begins from now on has been judged."""
        self._abandon(ranks)
        self._on_change()

    def on_left(self, ranks: IdSet) -> None:
        """These brokers are gone. One that comes back tells whether it has ever passed."""
        self._proven -= ranks
        self._abandon(ranks)

    def _abandon(self, ranks: IdSet) -> None:
        """What their checks find, or have found, no longer counts."""
        for rank in ranks & self._schedule.busy:
            self._waiting.pop(rank, None)
            if task := self._running.pop(rank, None):
                task.cancel()
        self._schedule.on_left(ranks)
        self._judging -= ranks

    async def run(self) -> None:
        if self._context.config.site.health and not self._health:
            _logger.warning("a simulated instance runs no health checks")
        while True:
            async with asyncio.TaskGroup() as group:
                loops = [self._follow, self._take_turns, self._judge]
                tasks = [group.create_task(loop(h)) for loop in loops if (h := self._health)]
                while self._configured() == self._health:
                    await self._context.config.reloaded.wait()
                for task in tasks:
                    task.cancel()
            self._reconfigure()

    def _reconfigure(self) -> None:
        """All ranks run the new check at once, and those that are up stay up meanwhile."""
        state = self._log.state
        unchecked = self._schedule.unchecked if self._health else EVERYONE - state.online
        if not self._health:
            self._proven, self._set_aside = state.up, EMPTY
        self._abandon(self._schedule.busy)
        self._health, self._schedule = self._configured(), Schedule(unchecked)
        if not self._health:
            self._memory, self._faults = verdicts.Memory(), {}
            if held := verdicts.drained(state):
                _logger.warning(
                    "the health check is gone, and its drains stay: "
                    "lift them with 'fluxres resource undrain --overrule %s'",
                    brief(held, 400),
                )
        self._on_change()

    async def _follow(self, health: Health) -> None:
        while True:
            await self._start_due(health)
            await self._changed.wait()

    async def _take_turns(self, health: Health) -> None:
        while True:
            size = self._log.state.inventory.targets.brokers
            await asyncio.sleep(health.period_s / turns(size))
            self._schedule.turn(size)
            await self._start_due(health)

    async def _start_due(self, health: Health) -> None:
        while True:
            state = self._log.state
            self._set_aside |= set_aside(state)
            self._proven -= self._set_aside
            self._abandon(absent(state))
            if (self.pending(state) & state.online) - state.pending:
                self._on_change()
            for rank in (ranks := self._schedule.start(state, _STARTS_AT_ONCE)):
                self._running[rank] = self._context.spawn(self._check(rank, health))
                self._is_idle.clear()
            if len(ranks) < _STARTS_AT_ONCE:
                return
            await asyncio.sleep(0)

    async def _check(self, rank: int, health: Health) -> None:
        """A rank that cannot be reached has not failed: it is asked again until it has left."""
        request, refusals = RunCheck(list(health.command), health.timeout_s), 0
        while refusals < _MAX_REFUSALS:
            try:
                answer = await self._context.client.call(request, rank=rank)
                self._note_passes(rank, fault := answer.fault, answer.has_passed)
                if answer.is_fatal != (rank in self._fatal):
                    self._fatal ^= IdSet([rank])
                break
            except OSError as error:
                refusals += error.errno != errno.EHOSTUNREACH
                why = _NO_MODULE if error.errno == errno.ENOSYS else brief(describe(error), 400)
                fault = f"health check: {why}"
            await asyncio.sleep(_RETRY_S)
        del self._running[rank]
        self._waiting[rank] = fault
        self._has_verdicts.set()
        if not self._running:
            self._is_idle.set()

    def _note_passes(self, rank: int, fault: str, has_passed: bool) -> None:
        if not fault and rank in self._set_aside:
            self._set_aside -= IdSet([rank])
        if (has_passed or not fault) and rank not in self._set_aside and rank not in self._proven:
            self._proven |= IdSet([rank])

    async def _judge(self, health: Health) -> None:
        def decide(draft: Draft) -> verdicts.Memory:
            alike = list(verdicts.by_text(self._waiting).values())
            self._judging = IdSet.union_of(alike[:_REASONS_AT_ONCE])
            found = {rank: self._waiting[rank] for rank in self._judging}
            protected = self._proven - self._fatal
            return verdicts.judge(draft, found, health, self._memory, os.getuid(), protected)

        while True:
            await self._has_verdicts.wait()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(_GATHER_S, health.period_s / 4)):
                    await self._is_idle.wait()
            try:
                memory = await self._log.submit(decide)
            except OSError:  # The store is failing, and the verdicts wait.
                await asyncio.sleep(_RETRY_S)
            else:
                self._on_judged(health, memory)

    def _on_judged(self, health: Health, memory: verdicts.Memory) -> None:
        if memory.capped and not self._memory.capped:
            _logger.error(
                "the health check has reached its cap of %d drained, and nodes that fail it now "
                "stay in service: see 'fluxres resource health'. "
                "Mend the check, or raise health.max-drained",
                health.cap(len(subjects(self._log.state))),
            )
        elif self._memory.capped and not memory.capped:
            _logger.info("the health check's cap no longer keeps a failing node in service")
        self._memory, self._judged_at = memory, self._context.clock.time()
        for rank in self._judging:
            self._faults[rank] = self._waiting.pop(rank)
            if not self._faults[rank]:
                del self._faults[rank]
        if not self._waiting:
            self._has_verdicts.clear()
        if self._judging & (self._schedule.unchecked | self._schedule.due):
            self._on_change()
        self._schedule.on_judged(self._judging)

    @rpc(messages.Health, guests=True)
    def status(self, request: messages.Health, sender: Request) -> messages.HealthStatus:
        """A guest is told which nodes fail the check, and not its command or its output."""
        state, health = self._log.state, self._health
        checked = subjects(state) - absent(state) - self._schedule.unchecked if health else EMPTY
        last = self._faults | self._waiting if self._log.failure else self._faults
        failing = IdSet(rank for rank, fault in last.items() if fault) & checked
        faults = verdicts.by_text({rank: last[rank] for rank in failing})
        check = health and messages.Check(
            health.period_s,
            health.timeout_s,
            health.cap(len(subjects(state))),
            self._judged_at,
            health.command if sender.is_owner else (),
        )
        shown = list(faults.items())[:MAX_FAULTS_SHOWN] if sender.is_owner else []
        return messages.HealthStatus(
            passing=checked - failing,
            failing=failing,
            pending=self.pending(state) & state.online,
            drained=verdicts.drained(state),
            flapping=verdicts.flapping(state),
            never_passed=failing - self._proven,
            capped=(self._memory.capped & checked) | self._sick.spared,
            check=check,
            nodelist=state.nodes.hosts,
            faults=[messages.Fault(ranks, text) for text, ranks in shown],
            sick=state.drains.of_source(messages.SICK),
            suspected=self._sick.suspects,
            deaths=self._sick.deaths,
            self_drains=dict(self._sick.self_drains),
        )
