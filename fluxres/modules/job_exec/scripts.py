"""Runs a job's prolog, epilog or housekeeping: down the tree once, with the results merged.

A script goes on while rank 0 is away, and its result waits here for the request to come again.
"""

import asyncio
import errno
import signal
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from fluxres.broker.module import Context, rpc
from fluxres.config.access import imp_socket
from fluxres.messages.exec import Key
from fluxres.messages.scripts import RunScript, ScriptFailure, ScriptResults
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, brief, describe
from fluxres.model.idset import IdSet
from fluxres.modules.job_exec.fanout import targets
from fluxres.process.run import Outcome, run_command

_MAX_KEPT_RESULTS = 4096
_MAX_LINE_CHARS = 200
_KILLED = signal.SIGKILL.value, "was killed", False

Execute = Callable[[Context, RunScript, asyncio.Event], Awaitable[Outcome]]
_Fault = tuple[int, str, bool]  # The fields of a ScriptFailure, after its ranks.


async def execute(context: Context, script: RunScript, stop: asyncio.Event) -> Outcome:
    settings = context.config.settings
    env = script.environment | {"FLUX_URI": settings.uri(context.rank)}
    if not script.as_root:
        return await run_command(
            script.command,
            timeout_s=script.timeout_s,
            env=env,
            merge_output=True,
            grace_s=script.grace_s,
            stop=stop,
        )
    from fluxres.imp.client import run_as_root

    return await run_as_root(
        imp_socket(settings.site.config),
        script.as_root,
        env=env,
        timeout_s=script.timeout_s,
        grace_s=script.grace_s,
        stop=stop,
        exit_on_first_error=script.exit_on_first_error,
    )


class Scripts:
    def __init__(self, context: Context, execute: Execute) -> None:
        self._context, self._execute = context, execute
        self._running: dict[tuple[Key, str], tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._results: dict[tuple[Key, str], _Fault | None] = {}

    @rpc(RunScript)
    async def run(self, script: RunScript) -> ScriptResults:
        own = script.ranks & IdSet([self._context.rank])
        below = targets(self._context.tree, script.ranks - own)
        parts = [self._ask(rank, replace(script, ranks=ranks)) for rank, ranks in below.items()]
        parts += [self._run_here(script, own)] if own else []
        unplaced = script.ranks - own - IdSet.union_of(below.values())
        return _merged([ScriptResults([], unplaced), *await asyncio.gather(*parts)])

    async def _ask(self, rank: int, script: RunScript) -> ScriptResults:
        try:
            return await self._context.client.call(script, rank=rank)
        except OSError as error:
            if error.errno != errno.ENOSYS or len(script.ranks) == 1:
                return ScriptResults([], script.ranks)
        # A router has no exec module: ask each rank by itself.
        each = (self._ask(one, replace(script, ranks=IdSet([one]))) for one in script.ranks)
        return _merged(await asyncio.gather(*each))

    async def _run_here(self, script: RunScript, own: IdSet) -> ScriptResults:
        name = script.key, script.name
        if name not in self._running and name not in self._results:
            if script.kill:
                self._keep(script, _KILLED)
            else:
                stop = asyncio.Event()
                self._running[name] = self._context.spawn(self._run_to_end(script, stop)), stop
        if name in self._running:
            task, stop = self._running[name]
            if script.kill and script.grace_s:
                stop.set()
            elif script.kill and not task.cancelling():
                task.cancel()
            await asyncio.wait([task], timeout=script.wait_s)
            if not task.done():
                return ScriptResults([], pending=own)
            if task.cancelled() and self._context.lifecycle.stopping.is_set():
                return ScriptResults([], own)  # This broker's successor will run it again.
            if self._running.pop(name, None) and task.cancelled():
                self._keep(script, _KILLED)
        fault = self._results.get(name)
        return ScriptResults([ScriptFailure(own, *fault)] if fault else [])

    async def _run_to_end(self, script: RunScript, stop: asyncio.Event) -> None:
        try:
            outcome = await self._execute(self._context, script, stop)
            fault = _fault_of(outcome, script, was_stopped=stop.is_set())
        except (OSError, InputError) as error:
            fault = 126 << 8, f"could not run: {brief(describe(error), _MAX_LINE_CHARS)}", False
        self._keep(script, fault)
        del self._running[script.key, script.name]

    def _keep(self, script: RunScript, fault: _Fault | None) -> None:
        self._results[script.key, script.name] = fault
        if len(self._results) > _MAX_KEPT_RESULTS:
            del self._results[next(iter(self._results))]


def _fault_of(outcome: Outcome, script: RunScript, *, was_stopped: bool) -> _Fault | None:
    if (status := outcome.status) == 0:
        return None
    ending = outcome.ending
    if status is None:
        status = (
            -signal.SIGKILL if outcome.outlasted_grace or not script.grace_s else -signal.SIGTERM
        )
        if was_stopped:
            ending = "was canceled then timed out" if outcome.outlasted_grace else "was killed"
        else:
            ending = f"{ending} after {format_duration(script.timeout_s or 0)}"
    lines = outcome.stdout.decode(errors="replace").strip().splitlines()
    text = f"{ending}: {brief(lines[-1].strip(), _MAX_LINE_CHARS)}" if lines else ending
    return -status if status < 0 else status << 8, text, outcome.outlasted_grace


def _merged(parts: list[ScriptResults]) -> ScriptResults:
    ranks_with: dict[_Fault, list[IdSet]] = {}
    for failure in (failure for part in parts for failure in part.failures):
        fault = failure.wait_status, failure.text, failure.outlasted_grace
        ranks_with.setdefault(fault, []).append(failure.ranks)
    failures = [ScriptFailure(IdSet.union_of(ranks), *fault) for fault, ranks in ranks_with.items()]
    unreached = IdSet.union_of(part.unreached for part in parts)
    return ScriptResults(failures, unreached, IdSet.union_of(part.pending for part in parts))
