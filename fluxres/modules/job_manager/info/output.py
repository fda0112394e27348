"""A job's `guest.output` (RFC 24), made from the output that the job's first rank keeps."""

import base64
import contextlib
import math
import os
from collections.abc import AsyncGenerator, Iterator

from fluxres.broker.moduleclient import ModuleClient
from fluxres.client.reconnect import Retry
from fluxres.messages import exec as exec_msg
from fluxres.model.errors import describe
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Jobspec
from fluxres.model.taskmap import tasks_on
from fluxres.modules.job_manager.info.execlog import blocks_of, entry, task_counts
from fluxres.modules.job_manager.job import Attempt, Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.start import key_of
from fluxres.wire import jobio
from fluxres.wire.message import Json

_NAMES = {jobio.STDOUT: "stdout", jobio.STDERR: "stderr"}
_ERROR, _INFO = 3, 5  # Flux prints the second with no label.
_ABSENT_RANK_S = 5.0  # How long an ended job's reader waits for the rank that has the output.


async def read_kept(
    client: ModuleClient, job: Job, attempt: Attempt, offset: int, *, follow: bool
) -> AsyncGenerator[tuple[int, int, bytes], None]:
    """The stream, task and data of each record from `offset` on. It goes on after a break."""
    assert attempt.output
    retry = Retry(give_up_s=math.inf)
    while True:
        request = exec_msg.Output(key_of(job, attempt), offset, follow)
        if attempt.outcome or not follow:
            retry.give_up_s = _ABSENT_RANK_S
        async with retry, client.call_stream(request, rank=attempt.output.rank) as payloads:
            async for payload in payloads:
                retry.reset()
                offset += len(payload)
                for record in jobio.unpack_output(payload):
                    yield record
            return


def encode_data(data: bytes) -> Json:
    try:
        if b"\0" not in data:  # Flux's C programs cannot read a NUL in JSON.
            return {"data": data.decode()}
    except UnicodeDecodeError:
        pass
    return {"encoding": "base64", "data": base64.b64encode(data).decode()}


class OutputLog:
    """One reader's place in the log. The attempts of a job that was requeued follow each other.

    The time of output is not kept, so each entry has the time at which its attempt began.
    """

    def __init__(self, client: ModuleClient, jobs: Jobs, job: Job, spec: Jobspec | None) -> None:
        self._client, self._jobs, self._job, self._spec = client, jobs, job, spec
        self._index = self._offset = 0  # The attempt, and the place in its output.
        self._introduced = -1  # The last attempt whose first entries have been told.
        self._has_ended = False

    async def read(self, *, follow: bool) -> AsyncGenerator[Json, None]:
        """The entries since the last call: to the end, or without `follow`, those there are."""
        job = self._job
        while not self._has_ended:
            attempt = job.attempts[self._index] if self._index < len(job.attempts) else None
            if attempt and (attempt.has_started or attempt.outcome):
                was_over = attempt.outcome is not None
                async with contextlib.aclosing(self._read_attempt(attempt, follow)) as entries:
                    async for item in entries:
                        yield item
                if not (follow or was_over):
                    return
                while attempt.outcome is None:
                    await self._jobs.next_change(job)
                self._index, self._offset = self._index + 1, 0
            elif attempt is None and job.state >= State.CLEANUP:
                self._has_ended = True
                for item in self._ends():
                    yield item
            elif follow:
                await self._jobs.next_change(job)
            else:
                return

    async def _read_attempt(self, attempt: Attempt, follow: bool) -> AsyncGenerator[Json, None]:
        when = attempt.allocation.starttime
        if self._introduced < self._index:
            self._introduced = self._index
            for name, context in await self._introduction(attempt):
                yield entry(when, name, context)
        if not (self._job.submission.keep and self._kept_streams(attempt)):
            return
        records = read_kept(self._client, self._job, attempt, self._offset, follow=follow)
        try:
            async with contextlib.aclosing(records):
                async for stream, task, data in records:
                    self._offset += jobio.OUTPUT_HEADER.size + len(data)
                    source = {"stream": _NAMES[stream], "rank": str(task)}
                    for line in _lines(data):
                        context = source | encode_data(line)
                        yield {"timestamp": when, "name": "data", "context": context}
        except OSError as error:
            yield entry(when, "log", _log(_ERROR, f"output is missing: {describe(error)}"))

    def _kept_streams(self, attempt: Attempt) -> list[str]:
        output = attempt.output
        return [name for name in _NAMES.values() if output and not getattr(output, name)]

    async def _introduction(self, attempt: Attempt) -> list[tuple[str, Json]]:
        size, events = attempt.allocation.ntasks, list[tuple[str, Json]]()
        if self._index == 0:
            encoding, count = (dict.fromkeys(_NAMES.values(), value) for value in ("UTF-8", size))
            header = {"version": 1, "encoding": encoding, "count": count, "options": {}}
            events.append(("header", header))
        else:
            why = self._job.attempts[self._index - 1].reason
            events.append(("log", _log(_INFO, f"attempt {self._index + 1} begins, after: {why}")))
        tasks = "0" if size == 1 else f"[0-{size - 1}]"
        for name in _NAMES.values():
            if path := attempt.output and getattr(attempt.output, name):
                redirect = {"stream": name, "rank": tasks, "path": self._as_typed(name, path)}
                events.append(("redirect", redirect))
        if self._kept_streams(attempt) and not self._job.submission.keep:
            events.append(("log", _log(_INFO, "the output goes to the job's 'fluxres run'")))
        if self._spec and self._spec.options.verbose:
            events += await self._placement()
        return events

    def _as_typed(self, name: str, path: str) -> str:
        if self._spec and not getattr(self._spec, name).path.startswith("/"):
            path = path.removeprefix(os.path.join(self._spec.cwd, "")) if self._spec.cwd else path
        return os.fsencode(path).decode(errors="replace")

    async def _placement(self) -> list[tuple[str, Json]]:
        if not (r := await self._jobs.resources_of(self._job, self._index)):
            return []
        blocks = blocks_of(counts := task_counts(self._job, r), self._spec)
        return [
            ("log", _log(_INFO, f"tasks {IdSet(tasks_on(blocks, node))} run on rank {rank}", node))
            for node, rank in enumerate(counts)
        ]

    def _ends(self) -> Iterator[Json]:
        if not self._job.attempts:
            return
        last = self._job.attempts[-1]
        tasks = str(IdSet.from_ranges([(0, last.allocation.ntasks - 1)]))
        for name in self._kept_streams(last):
            yield entry(last.t_end, "data", {"stream": name, "rank": tasks, "eof": True})


def _lines(data: bytes) -> list[bytes]:
    """Flux's readers put a label before each entry, so an entry has one line at most."""
    *whole, rest = data.split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])


def _log(level: int, message: str, node: int = 0) -> Json:
    return {"level": level, "rank": node, "message": message}
