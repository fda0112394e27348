"""A job's input, on its way through rank 0 to the job's first rank."""

import asyncio
import base64
import errno
import math
from dataclasses import dataclass, field

from fluxres.broker.module import Request, rpc
from fluxres.broker.moduleclient import ModuleClient
from fluxres.client.reconnect import Retry
from fluxres.messages import exec as exec_msg
from fluxres.messages.jobinfo import ShellStdin
from fluxres.messages.jobs import Stdin
from fluxres.model.errors import InputError, quote
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.job import Attempt, Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.start import key_of
from fluxres.wire import jobio

MAX_UNREAD_BYTES = 64 * 2**20  # Of one user. Flux's commands send input as fast as they read it.

_TASKS_ARE_GONE = (errno.EPIPE, errno.ESRCH)


@dataclass
class _Input:
    """How much of its input an attempt has been given."""

    attempt: Attempt
    rank: int
    mark: exec_msg.InputMark | None = None  # Its node is asked first: this module may be new.
    closed: IdSet = EMPTY  # The tasks whose input has ended before the others'.
    has_ended: bool = False
    one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)


def job_in_topic(request: Request) -> int:
    """The id in a topic such as job-shell.12.stdin."""
    number = request.message.topic.split(".")[1]
    return int(number) if number.isdecimal() else 0


def decode_data(data: str, encoding: str) -> bytes:
    if encoding.lower() == "utf-8":
        return data.encode(errors="replace")
    try:
        return base64.b64decode(data, validate=True)
    except ValueError:
        raise InputError(f"the data {quote(data)} is not base64: encode it") from None


class Inputs:
    def __init__(self, client: ModuleClient, jobs: Jobs, access: Access) -> None:
        self._client, self._access = client, access
        self._inputs: dict[int, _Input] = {}
        self._unread_bytes: dict[int, int] = {}  # By user.
        jobs.on_ended.append(lambda job: self._inputs.pop(job.id, None))

    def _input_of(self, job: Job) -> _Input | None:
        if not (job.submission.stdin and (attempt := job.running) and attempt.output):
            return None
        if (fed := self._inputs.get(job.id)) is None or fed.attempt is not attempt:
            fed = self._inputs[job.id] = _Input(attempt, attempt.output.rank)
        return fed

    @rpc(Stdin, guests=True)
    async def stdin(self, piece: Stdin, request: Request) -> None:
        job = await self._access.find_active(piece.id, request)
        data = decode_data(piece.data, "base64")
        if (fed := self._input_of(job)) is None:
            raise InputError(f"job {job.id} takes no input now: submit with stdin, and await its R")
        await self._feed(job, fed, data, piece.number)

    @rpc(ShellStdin, guests=True)
    async def shell_stdin(self, piece: ShellStdin, request: Request) -> None:
        job = await self._access.find(job_in_topic(request), request)
        tasks = None if piece.rank == "all" else IdSet.parse(piece.rank, strict=False)
        await self.write(job, decode_data(piece.data, piece.encoding), tasks, is_last=piece.eof)

    async def write(
        self, job: Job, data: bytes, tasks: IdSet | None = None, *, is_last: bool = False
    ) -> None:
        """As with a pipe, what comes after the tasks' end is dropped.

        Flux's commands take ENOSYS to mean that the job reads no input from them.
        """
        if not job.submission.stdin:
            raise OSError(errno.ENOSYS, f"job {job.id} takes no input")
        if (fed := self._input_of(job)) is None:
            return
        everyone = IdSet.from_ranges([(0, fed.attempt.allocation.ntasks - 1)])
        is_for_all = tasks is None or everyone <= tasks | fed.closed
        if data and not is_for_all:
            raise InputError("input goes to every task that reads any: end the others' first")
        if data and fed.has_ended:
            raise OSError(errno.EROFS, f"the input of job {job.id} has been ended already")
        fed.has_ended |= is_last and is_for_all
        if is_last and tasks is not None:
            fed.closed |= tasks
        try:
            if data:
                await self._feed(job, fed, data)
            if is_last and (is_for_all or tasks is None):
                await self._feed(job, fed, b"")
            elif is_last and tasks:
                async with fed.one_at_a_time:
                    close = exec_msg.CloseInput(key_of(job, fed.attempt), tasks)
                    await self._client.call(close, rank=fed.rank)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise OSError(errno.ENOSYS, f"job {job.id} reads its input from a file") from None
            if error.errno not in _TASKS_ARE_GONE:
                raise

    async def _feed(self, job: Job, fed: _Input, data: bytes, number: int = 0) -> None:
        unread = self._unread_bytes
        if unread.get(job.userid, 0) + len(data) > MAX_UNREAD_BYTES:
            text = f"over {MAX_UNREAD_BYTES} bytes of input wait to be read: use --input=FILE"
            raise OSError(errno.ENOBUFS, text)
        unread[job.userid] = unread.get(job.userid, 0) + len(data)
        try:
            async with fed.one_at_a_time:
                mark = fed.mark or await self._find_mark(job, fed)
                if not 0 < number <= mark.number:
                    await self._send(job, fed, mark.offset, data, number)
                    mark = exec_msg.InputMark(mark.offset + len(data), number or mark.number)
                fed.mark = mark
        finally:
            unread[job.userid] -= len(data)

    async def _find_mark(self, job: Job, fed: _Input) -> exec_msg.InputMark:
        retry, request = Retry(give_up_s=math.inf), exec_msg.FindInputMark(key_of(job, fed.attempt))
        while fed.attempt.outcome is None:
            async with retry:
                return await self._client.call(request, rank=fed.rank)
        return exec_msg.InputMark(0, 0)

    async def _send(self, job: Job, fed: _Input, offset: int, data: bytes, number: int) -> None:
        retry = Retry(give_up_s=math.inf)
        for start in range(0, len(data) or 1, jobio.MAX_INPUT_BYTES):
            part = data[start : start + jobio.MAX_INPUT_BYTES]
            is_last = start + len(part) == len(data)
            key = key_of(job, fed.attempt)
            payload = jobio.pack_input(key, offset + start, part, number if is_last else 0)
            while fed.attempt.outcome is None:
                async with retry:
                    await self._client.rpc(exec_msg.INPUT_TOPIC, payload, rank=fed.rank)
                    break
