"""Where a job's output goes: to a file that rank 0 writes, or to the client that runs the job."""

import asyncio
import base64
import contextlib
import os

from fluxres.broker.spool import Spool
from fluxres.model.jobspec import Jobspec
from fluxres.modules.jobs.table import Job
from fluxres.wire.message import Json

DEFAULT_PATH = "fluxres-{id}.out"


def fill_in(text: str, job: Job) -> str:
    """Replace {cc}, in the jobs that have one."""
    return text if job.cc is None else text.replace("{cc}", str(job.cc))


async def empty_shared_file(spec: Jobspec, *, has_cc: bool) -> None:
    """Jobs append to a file that they may share, so it is emptied once, as they are submitted."""
    if spec.output and "{id}" not in spec.output and not (has_cc and "{cc}" in spec.output):
        with contextlib.suppress(OSError):  # It is not there, or the job will fail and say why.
            await asyncio.to_thread(os.truncate, os.path.join(spec.cwd, spec.output), 0)


class FileSink:
    """The default file is made at the first byte. Jobs may share a file, so all append."""

    def __init__(self, job: Job) -> None:
        template = job.spec.output or DEFAULT_PATH
        name = fill_in(template, job).replace("{{id}}", "{id}").replace("{id}", str(job.id))
        self.path = os.path.join(job.spec.cwd, name)
        self._is_own, self._is_named = name != template, bool(job.spec.output)
        self._one_at_a_time = asyncio.Lock()

    async def begin(self, *, again: bool) -> None:
        self._is_own &= not again
        if self._is_named:
            await self.write(1, b"")

    async def write(self, stream: int, data: bytes) -> None:
        async with self._one_at_a_time:
            try:
                await asyncio.to_thread(self._write, data)
            except OSError as error:
                raise OSError(error.errno, f"cannot write {self.path}: {error.strerror}") from None

    def _write(self, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
        with open(os.open(self.path, flags | (os.O_TRUNC * self._is_own), 0o666), "wb") as file:
            self._is_own = False
            file.write(data)

    def hurry(self) -> None:
        pass


class ClientSink:
    """A slow client slows the tasks, until the job is told to end."""

    def __init__(self, news: Spool[Json]) -> None:
        self._news, self._hurried = news, False

    async def begin(self, *, again: bool) -> None:
        pass

    async def write(self, stream: int, data: bytes) -> None:
        while self._news.is_full and not self._hurried:
            await self._news.changed.wait()
        self._news.put({"stream": stream, "data": base64.b64encode(data).decode()}, len(data))

    def hurry(self) -> None:
        """The tasks are dead by now, so only what their pipes held is still to come."""
        self._hurried = True
        self._news.changed.notify()
