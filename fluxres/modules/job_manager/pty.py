"""The terminal of a job with `-o pty.interactive`, as `flux job attach` talks to it."""

import contextlib
import errno
from collections.abc import AsyncGenerator

from fluxres.broker.module import Request, rpc, stream
from fluxres.broker.moduleclient import ModuleClient
from fluxres.messages import exec as exec_msg
from fluxres.messages.jobinfo import ShellPty
from fluxres.model.errors import InputError, quote
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.info.output import encode_data, read_kept
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.start import key_of
from fluxres.modules.job_manager.stdin import Inputs, decode_data, job_in_topic
from fluxres.wire.message import Json


class Terminals:
    """What the terminal shows is task 0's kept output, so a new reader sees it from its start."""

    def __init__(self, client: ModuleClient, jobs: Jobs, access: Access, inputs: Inputs) -> None:
        self._client, self._jobs, self._access, self._inputs = client, jobs, access, inputs

    @stream(ShellPty, guests=True)
    async def attach(self, order: ShellPty, request: Request) -> AsyncGenerator[Json, None]:
        job = await self._access.find(job_in_topic(request), request)
        if not (job.submission.keep and job.attempts and (attempt := job.attempts[-1]).output):
            raise OSError(errno.ENOSYS, f"job {job.id} has no terminal")
        await self._resize(job, order)
        yield {"type": "attach"}
        records = read_kept(self._client, job, attempt, 0, follow=True)
        async with contextlib.aclosing(records):
            async for _, task, data in records:
                if task == 0:
                    yield {"type": "data"} | encode_data(data)
        while attempt.outcome is None:
            await self._jobs.next_change(job)
        await self._jobs.settled()
        yield {"type": "exit", "message": "session exiting", "status": attempt.status << 8}

    @rpc(ShellPty, guests=True)
    async def order(self, order: ShellPty, request: Request) -> None:
        job = await self._access.find(job_in_topic(request), request)
        if order.type == "data":
            await self._inputs.write(job, decode_data(order.data, order.encoding))
        elif order.type == "resize":
            await self._resize(job, order)
        else:
            raise InputError(f"a job's terminal takes data and resize, not {quote(order.type)}")

    async def _resize(self, job: Job, order: ShellPty) -> None:
        if (size := order.winsize) and size.rows and (attempt := job.running) and attempt.output:
            resize = exec_msg.Resize(key_of(job, attempt), size.rows, size.cols)
            with contextlib.suppress(ProcessLookupError):  # The job has just ended.
                await self._client.call(resize, rank=attempt.output.rank)
