"""Serves the command that waits for a job: its news, and if asked, its output."""

import asyncio
import contextlib
import errno
import math
from collections.abc import AsyncGenerator

from fluxres.broker.context import Context
from fluxres.broker.module import Request, stream
from fluxres.client.reconnect import Retry
from fluxres.messages import exec as exec_msg
from fluxres.messages.jobs import Attach, Ending, News
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.pools import environment_of
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.clients import GRACE_S, Clients
from fluxres.modules.job_manager.info.rows import row_of, tasks_of
from fluxres.modules.job_manager.job import Attempt, Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.reattach import reattach_timeout_s
from fluxres.modules.job_manager.start import key_of
from fluxres.wire import jobio

# A response's number is its attempt's base, plus 1 for R, plus how much output has been read.
_NUMBERS_PER_ATTEMPT = 2**40
_TOGETHER_S = 2.0


class Attachments:
    def __init__(self, context: Context, jobs: Jobs, clients: Clients, access: Access) -> None:
        self._access = access
        self._client, self._config = context.client, context.config
        self._context, self._jobs, self._clients = context, jobs, clients

    @stream(Attach, guests=True)
    async def attach(self, attach: Attach, request: Request) -> AsyncGenerator[News, None]:
        job = await self._access.find(attach.id, request)
        is_detached = job.submission.mode == ev.DETACHED
        if attach.output and is_detached and job.state is not State.INACTIVE:
            raise InputError(f"job {job.id} writes its output to a file: it cannot be attached")
        number = attach.after or 0
        with self._clients.attached(job, request):
            index = number // _NUMBERS_PER_ATTEMPT
            while not (attach.output and is_detached):
                while index >= len(job.attempts) and job.state < State.CLEANUP:
                    await self._jobs.next_change(job)
                if index >= len(job.attempts):
                    break
                number = max(number, index * _NUMBERS_PER_ATTEMPT)
                async with contextlib.aclosing(
                    self._follow(job, index, number, attach.output)
                ) as news:
                    async for item in news:
                        number = item.number
                        yield item
                index += 1
            if job.exception:
                yield News(number, ending=Ending(job.result, job.reason))
            await self._jobs.until_ended(job)
            await self._jobs.settled()
            yield News(number, finish=row_of(job))

    async def _follow(
        self, job: Job, index: int, number: int, with_output: bool
    ) -> AsyncGenerator[News, None]:
        """The news of one attempt, after response `number`."""
        attempt, base = job.attempts[index], index * _NUMBERS_PER_ATTEMPT
        while not (attempt.has_started or attempt.outcome):
            await self._jobs.next_change(job)
        if attempt.has_started and number == base:
            yield await self._resources(job, index, number := base + 1)
        if attempt.output and with_output:
            async with contextlib.aclosing(self._output(job, attempt, base + 1, number)) as output:
                async for item in output:
                    number = item.number
                    yield item
        told_tasks, told_failure = None, False  # Tasks are told again if the output file moves.
        while True:
            is_over = attempt.outcome or job.exception
            if not with_output and (tasks := tasks_of(job, attempt)) != told_tasks:
                yield News(number, tasks=(told_tasks := tasks))
            elif is_over:
                break
            elif not (with_output or told_failure) and _has_lost_a_task(attempt):
                told_failure = True
                if await self._do_others_hang(job, attempt):
                    yield News(number, failure=attempt.first_failure)
            else:
                await self._jobs.next_change(job)
        if attempt.outcome and (job.state < State.CLEANUP or attempt is not job.attempts[-1]):
            yield News(base + _NUMBERS_PER_ATTEMPT, requeued=attempt.reason)

    async def _do_others_hang(self, job: Job, attempt: Attempt) -> bool:
        """Whether the other tasks outlast a failed one. If all end together, that is no news."""
        try:
            async with asyncio.timeout(_TOGETHER_S):
                while not (attempt.outcome or job.exception):
                    await self._jobs.next_change(job)
        except TimeoutError:
            return True
        return job.exception is not None and job.exception.type == ev.TIMEOUT

    async def _resources(self, job: Job, index: int, number: int) -> News:
        settings = self._config.settings
        return News(
            number,
            R=await self._jobs.resources_of(job, index),
            simulated=settings.site.simulate,
            spread=settings.endpoints is not None,
            environment=environment_of(job.lease.to_json()) if job.lease else None,
        )

    async def _output(
        self, job: Job, attempt: Attempt, base: int, number: int
    ) -> AsyncGenerator[News, None]:
        """Pass on what the job's first rank has, until that ends or the rank is given up."""
        assert attempt.output
        retry, give_up_at = Retry(give_up_s=math.inf), math.inf
        while True:
            request = exec_msg.Output(key_of(job, attempt), number - base)
            with contextlib.suppress(FileNotFoundError):  # That rank has no output of the job.
                async with retry, self._client.call_stream(request, rank=attempt.output.rank) as rs:
                    async for payload in rs:
                        for stream_, _, data in jobio.unpack_output(payload):
                            number += jobio.OUTPUT_HEADER.size + len(data)
                            yield News(number, stream=stream_, data=data)
                    return
                if attempt.outcome is None:
                    continue
                if attempt.output.rank not in IdSet.parse(attempt.outcome.unconfirmed):
                    now = self._context.clock.monotonic()
                    patience_s = max(GRACE_S, reattach_timeout_s(self._context))
                    if now < (give_up_at := min(give_up_at, now + patience_s)):
                        continue
                    text = f"rank {attempt.output.rank}, which has it, is out of reach"
                    raise OSError(errno.EIO, f"some output of job {job.id} is missing: {text}")
            return


def _has_lost_a_task(attempt: Attempt) -> bool:
    """Whether one task has failed while others may go on."""
    return attempt.first_failure is not None and attempt.allocation.ntasks > 1
