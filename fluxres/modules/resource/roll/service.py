"""Drives the roll from rank 0: one loop picks the nodes, and each empty node gets a task."""

import asyncio
import contextlib
import errno
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from fluxres.broker.module import Context, Request, rpc, stream
from fluxres.messages import roll as messages
from fluxres.messages.roll import Progress, Result
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.modules.resource import eventlog
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.jobs import Jobs
from fluxres.modules.resource.roll import steps
from fluxres.modules.resource.state import State, resolve

_LOOK_S, _RETRY_S = 0.2, 0.5
_REJOIN_S = 60.0  # After a restart of rank 0, so long may ranks take before they are skipped.
_GRACE_S = 5.0  # A node ends a command that takes too long by itself, and says so within this.
_MAX_REFUSALS = 25
_TOO_OLD = "its broker has no resource module that can roll: upgrade fluxres there by hand"
_RESTARTED = "its broker restarted before the command had ended. If that is meant, add --restart"


class Rolls:
    def __init__(
        self, context: Context, log: Log, jobs: Jobs, check_anew: Callable[[IdSet], None]
    ) -> None:
        self._context, self._log, self._jobs, self._check_anew = context, log, jobs, check_anew
        self._turns: dict[int, asyncio.Task[None]] = {}  # By rank.
        self._refusals = Counter[int]()
        self._skips_from = context.clock.monotonic() + _REJOIN_S

    @rpc(messages.Roll)
    def start(self, request: messages.Roll, sender: Request) -> Awaitable[Progress] | Progress:
        if self._context.config.site.simulate:
            raise InputError("simulated nodes have no brokers, so no command can run on them")
        restarts = request.work.restarts or request.work.command is None
        if restarts and not self._context.tree.is_system_instance:
            raise InputError("only the brokers of a system instance come back after a restart")
        request.work.restarts = restarts
        nodes, word = self._log.state.present, request.targets.strip().lower()
        is_all = word == "all" and word not in nodes.hosts
        ranks = nodes.ranks if is_all else resolve(nodes, request.targets)

        def decide(draft: Draft) -> Progress:
            steps.start(draft, request, ranks, sender.userid)
            return _progress(draft.state, sender)

        if not steps.has_work(self._log.state):  # The admin knows which nodes are offline now.
            self._skips_from = 0.0
        return eventlog.submit(self._log, decide, dry_run=request.dry_run)

    @rpc(messages.Steer)
    def steer(self, request: messages.Steer, sender: Request) -> Awaitable[Progress]:
        def decide(draft: Draft) -> Progress:
            steps.steer(draft, request.mode, sender.userid, request.by)
            return _progress(draft.state, sender)

        return self._log.submit(decide)

    @stream(messages.Watch, guests=True)
    async def watch(
        self, request: messages.Watch, sender: Request
    ) -> AsyncGenerator[Progress, None]:
        while True:
            sent = self._log.state
            yield _progress(sent, sender)
            while self._log.state.roll is sent.roll:
                await self._log.changed()

    async def run(self) -> None:
        while True:
            while not steps.has_work(self._log.state):
                await self._log.changed()
            # A job that was granted just before a drain is known to the job service after this.
            drained = steps.roll_of(self._log.state).at("draining")
            await asyncio.sleep(_LOOK_S)
            try:
                await self._advance(drained, await self._jobs.busy())
            except OSError:  # The store is failing, or the job service cannot say what runs.
                await asyncio.sleep(_RETRY_S)

    async def _advance(self, drained: IdSet, busy: IdSet) -> None:
        skips = self._context.clock.monotonic() >= self._skips_from
        await self._log.submit(partial(steps.advance, busy=busy, skips_offline=skips))
        state, roll = self._log.state, steps.roll_of(self._log.state)
        empty = (drained & roll.at("draining") & state.online) - busy
        self._turns = {rank: task for rank, task in self._turns.items() if not task.done()}
        for rank in (empty | roll.at("running")) - IdSet(self._turns):
            self._turns[rank] = self._context.spawn(self._take_turn(rank))

    async def _take_turn(self, rank: int) -> None:
        """If the rank or the store does not answer, `_advance` starts this again."""
        with contextlib.suppress(OSError):
            if rank in steps.roll_of(self._log.state).at("running") or await self._begin(rank):
                result = await self._see_through(rank)
                fault = "" if result.ending == "succeeded" else result.reason
                await self._finish(rank, fault, result.output, result.ending == "refused")

    async def _begin(self, rank: int) -> bool:
        """The token is stored before the command is sent, so no command runs twice."""
        try:
            token = (await self._context.client.call(messages.Identify(), rank=rank)).token
        except OSError as error:
            self._refusals[rank] += error.errno == errno.ENOSYS  # A broker that stops says so too.
            if self._refusals[rank] < _MAX_REFUSALS:
                raise
            await self._finish(rank, _TOO_OLD, "", is_untouched=True)
            token = ""
        self._refusals.pop(rank, None)
        return await self._log.submit(lambda draft: steps.begin(draft, rank, token))

    async def _finish(self, rank: int, fault: str, output: str, is_untouched: bool) -> None:
        await self._log.submit(
            lambda draft: steps.finish(draft, rank, fault, output, is_untouched=is_untouched)
        )

    async def _see_through(self, rank: int) -> Result:
        roll = steps.roll_of(self._log.state)
        attempt = next(attempt for attempt, ranks in roll.attempts if rank in ranks)
        clock = self._context.clock
        left_s = attempt.began + roll.work.timeout - clock.time()
        late = f"it was not back within {format_duration(roll.work.timeout)}"
        try:
            async with asyncio.timeout(
                max(left_s, self._skips_from - clock.monotonic(), 0) + _GRACE_S
            ):
                result = await self._run(rank, messages.Run(attempt.token, roll.work))
                if result.ending != "succeeded":
                    return result
                self._check_anew(IdSet([rank]))
                await self._log.submit(lambda draft: None)  # Now the rank is pending.
                while not steps.is_back(self._log.state, rank):
                    await self._log.changed()
        except TimeoutError:
            return Result("failed", late)
        fault = steps.new_fault(self._log.state, rank, attempt.began)
        return Result("failed" if fault else "succeeded", fault)

    async def _run(self, rank: int, request: messages.Run) -> Result:
        """A command that is to restart the broker is done only when another broker answers."""
        restarts = request.work.restarts
        while True:
            with contextlib.suppress(OSError):  # The broker is away, or its link.
                result = await self._context.client.call(request, rank=rank)
                if result.ending == "restarted":
                    return Result("succeeded") if restarts else Result("failed", _RESTARTED)
                if not restarts or result.ending in ("failed", "refused"):
                    return result
            await asyncio.sleep(_RETRY_S)


def _progress(state: State, reader: Request) -> Progress:
    roll = steps.roll_of(state)
    ranks = roll.at(*messages.STEPS)
    return Progress(
        *(roll.id, roll.mode, roll.is_over, roll.max, roll.reason, roll.userid, roll.by),
        ranks=ranks,
        nodelist=state.nodes.hosts_of(ranks),
        steps=roll.steps,
        problems=[one if reader.is_owner else replace(one, output="") for one in roll.problems],
        work=roll.work if reader.is_owner else None,
    )
