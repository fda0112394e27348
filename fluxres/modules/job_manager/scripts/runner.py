"""Has the exec module run a script for a job, and drains the nodes where it fails."""

import asyncio
import math
import signal
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from msgspec.structs import replace

from fluxres.broker.context import Context
from fluxres.client.reconnect import Retry
from fluxres.config.scripts import Script
from fluxres.messages.resource import DrainSick
from fluxres.messages.scripts import RunScript, ScriptFailure, ScriptName, ScriptResults
from fluxres.model.errors import describe
from fluxres.model.idset import IdSet
from fluxres.model.jobid import format_f58
from fluxres.model.nodes import name_ranks
from fluxres.modules.job_manager.events import Allocation
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.node_failures import RECOVERY_S

_RETRY_S = 0.25
_RANK_0 = IdSet([0])


class ScriptRunner:
    def __init__(self, context: Context, inventory: Inventory) -> None:
        self._context, self._client, self._inventory = context, context.client, inventory
        self._tasks: set[asyncio.Task[None]] = set()

    def script(self, name: str) -> Script | None:
        return self._context.config.site.scripts.get(name)

    def request(self, name: ScriptName, job: Job, allocation: Allocation) -> RunScript | None:
        """None if the script has left the configuration. A simulated cluster has only rank 0."""
        if (script := self.script(name)) is None:
            return None
        environment = {
            "FLUX_JOB_ID": str(job.id) if name == "housekeeping" else format_f58(job.id),
            "FLUXRES_JOB_ID": str(job.id),
            "FLUX_JOB_USERID": str(job.userid),
            "FLUX_JOB_RANKS": allocation.ranks,
        }
        ranks = IdSet.parse(allocation.ranks) if self.is_per_rank(name) else _RANK_0
        key = job.id, allocation.starttime
        return RunScript(
            *(key, name, ranks, script.command, script.as_root, environment, script.timeout_s),
            grace_s=script.grace_s,
            exit_on_first_error=script.exit_on_first_error,
        )

    def is_per_rank(self, name: str) -> bool:
        script = self.script(name)
        return script is not None and script.per_rank and not self._context.config.site.simulate

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := self._context.spawn(work))
        task.add_done_callback(self._tasks.discard)

    def close(self) -> None:
        """The scripts go on, and the next job manager asks for their results."""
        for task in self._tasks:
            task.cancel()

    async def run(self, request: RunScript, *, is_resumed: bool) -> ScriptResults:
        """`unreached` has the ranks that are lost."""
        results = ScriptResults([])
        async for some in self.follow(request, is_resumed=is_resumed):
            results.failures += some.failures
            results.unreached |= some.unreached
        return results

    async def follow(self, request: RunScript, *, is_resumed: bool) -> AsyncIterator[ScriptResults]:
        """The new results, until none is pending. A broker that restarts has time to come back."""
        tree, now, ranks = self._context.tree, self._context.clock.monotonic, request.ranks
        may_return = ranks if is_resumed else ranks & tree.online
        give_up_at = math.inf
        while ranks:
            try:
                some = await self._client.call(replace(request, ranks=ranks), rank=0)
            except OSError:
                some = ScriptResults([], ranks)
            lost = some.unreached - tree.online - _RANK_0
            give_up_at = min(give_up_at, now() + RECOVERY_S) if lost else math.inf
            if tree.is_system_instance and not request.kill and now() < give_up_at:
                lost -= may_return
            ranks = (some.unreached - lost) | some.pending
            yield ScriptResults(some.failures, lost, ranks)
            if some.unreached - lost:
                await asyncio.sleep(_RETRY_S)

    def kill(self, request: RunScript) -> None:
        """`run` returns as soon as the script is dead."""
        request.kill = True
        self._client.notify(request, rank=0)

    async def report(
        self, request: RunScript, failures: list[ScriptFailure], *, drain: bool
    ) -> None:
        """A script that runs only on rank 0 says nothing of the job's nodes."""
        for failure in failures:
            reason = f"{request.name} of job {request.key[0]} {failure.text}"
            self._context.log.error("%s (on %s)", reason, name_ranks(failure.ranks))
            if drain and self.is_per_rank(request.name):
                await self._drain(failure.ranks, reason, request.name)
        if failures:
            await self._inventory.catch_up()

    async def _drain(self, ranks: IdSet, reason: str, cause: ScriptName) -> None:
        retry = Retry(give_up_s=math.inf)
        try:
            while True:
                async with retry:
                    await self._client.call(DrainSick(ranks=ranks, reason=reason, cause=cause))
                    return
        except OSError as error:
            self._context.log.error("cannot drain %s: %s", name_ranks(ranks), describe(error))


def wait_status_of(failures: list[ScriptFailure]) -> int:
    return max((failure.wait_status for failure in failures), default=0)


def lost_as_failure(results: ScriptResults) -> list[ScriptFailure]:
    text = "did not finish: the node went offline"
    return [ScriptFailure(results.unreached, signal.SIGKILL, text)] if results.unreached else []
