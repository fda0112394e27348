"""Has the exec module run a script for a job, and drains the nodes where it fails."""

import asyncio
import math
import signal

from msgspec.structs import replace

from fluxres.broker.context import Context
from fluxres.client.reconnect import Retry
from fluxres.config.scripts import Script
from fluxres.messages.resource import DrainSick
from fluxres.messages.scripts import RunScript, ScriptFailure, ScriptName, ScriptResults
from fluxres.model.errors import describe
from fluxres.model.idset import EMPTY, IdSet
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
        self._recovered_at = context.clock.monotonic() + RECOVERY_S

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
            key, name, ranks, script.command, script.as_root, environment, script.timeout_s
        )

    def is_per_rank(self, name: str) -> bool:
        script = self.script(name)
        return script is not None and script.per_rank and not self._context.config.site.simulate

    async def run(self, request: RunScript, *, is_resumed: bool) -> ScriptResults:
        """`unreached` has the ranks that are lost. After a restart, they have time to come back."""
        results, ranks = ScriptResults([]), request.ranks
        while True:
            try:
                some = await self._client.call(replace(request, ranks=ranks), rank=0)
            except OSError:
                some = ScriptResults([], ranks)
            results.failures += some.failures
            lost = some.unreached & self._lost(some.unreached, is_resumed)
            results.unreached |= lost
            if not (ranks := some.unreached - lost):
                return results
            await asyncio.sleep(_RETRY_S)

    def _lost(self, ranks: IdSet, is_resumed: bool) -> IdSet:
        if is_resumed and self._context.clock.monotonic() < self._recovered_at:
            return EMPTY
        return ranks - self._context.tree.online - _RANK_0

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
            self._context.log.error("%s: %s", name_ranks(failure.ranks), reason)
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
