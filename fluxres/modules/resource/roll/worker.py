"""Runs a roll's command on this rank. It runs on if rank 0 goes away, which then asks again."""

import asyncio
import os
from collections.abc import Awaitable, Callable

from fluxres.broker.module import Context, rpc
from fluxres.config.access import imp_socket
from fluxres.messages.roll import Identify, Incarnation, Result, Run, Work
from fluxres.model.errors import InputError, describe
from fluxres.process.run import Outcome, run_command

MAX_OUTPUT_BYTES = 2000

Execute = Callable[[Context, Work], Awaitable[Outcome]]


async def execute(context: Context, work: Work) -> Outcome:
    if work.command is None:
        from fluxres.imp.client import run_as_root

        socket = imp_socket(context.config.site.config)
        return await run_as_root(socket, "reboot", env={}, timeout_s=work.timeout)
    return await run_command(
        work.command,
        timeout_s=work.timeout,
        env={"FLUXRES_URI": context.uri, "FLUX_URI": context.uri},
        max_output_bytes=MAX_OUTPUT_BYTES,
        merge_output=True,
    )


class RollWorker:
    def __init__(self, context: Context, execute: Execute) -> None:
        self._context, self._execute, self._token = context, execute, os.urandom(8).hex()
        self._latest: tuple[str, asyncio.Task[Result]] | None = None

    @rpc(Identify)
    def identify(self, request: Identify) -> Incarnation:
        """Each turn gets a token of its own, which begins with that of this broker."""
        return Incarnation(self._token + os.urandom(8).hex())

    @rpc(Run)
    async def run(self, request: Run) -> Result:
        if not request.token.startswith(self._token):
            return Result("restarted")
        if self._latest is None or self._latest[0] != request.token:
            self._latest = request.token, self._context.spawn(self._work(request.work))
        return await asyncio.shield(self._latest[1])

    async def _work(self, work: Work) -> Result:
        try:
            outcome = await self._execute(self._context, work)
        except (OSError, InputError) as error:
            return Result("refused", "the command could not be started", describe(error))
        if outcome.status == 0:
            return Result("succeeded")
        output = outcome.stdout[-MAX_OUTPUT_BYTES:].decode(errors="replace").strip()
        is_killed = (outcome.status or 0) < 0
        return Result("killed" if is_killed else "failed", f"the command {outcome.ending}", output)
