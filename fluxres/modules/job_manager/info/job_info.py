"""The `job-info` service (RFC 41): a job's eventlogs, jobspec and R, as Flux's tools read them."""

import contextlib
import errno
import json
from collections.abc import AsyncGenerator, Iterable

from fluxres.broker.module import Request, rpc, stream
from fluxres.broker.moduleclient import ModuleClient
from fluxres.messages import jobinfo as msg
from fluxres.model.errors import InputError, quote
from fluxres.model.signature import cover
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.info.execlog import ExecLog
from fluxres.modules.job_manager.info.feed import Feed, entry_of
from fluxres.modules.job_manager.info.output import OutputLog
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.wire import typed
from fluxres.wire.message import Json

MAX_LOOKUP_BYTES = 32 * 2**20

_MAIN, _EXEC, _OUTPUT = "eventlog", "guest.exec.eventlog", "guest.output"
_KEYS = (_MAIN, _EXEC, _OUTPUT, "jobspec", "J", "R")

_Response = msg.Entry | None  # One with no payload marks the end of the entries so far.


def _line(entry: Json) -> str:
    return typed.encode(entry)[:-1].decode() + "\n"


def _no_key(job: Job, key: str) -> OSError:
    hint = " yet" if key in _KEYS else f": there is no KVS, only {', '.join(_KEYS)}"
    return OSError(errno.ENOENT, f"job {job.id} has no {quote(key)}{hint}")


class JobInfo:
    def __init__(self, client: ModuleClient, jobs: Jobs, blobs: Blobs, access: Access) -> None:
        self._client, self._jobs, self._blobs, self._access = client, jobs, blobs, access
        self._feed = Feed(jobs)

    @rpc(msg.Lookup, guests=True)
    async def lookup(self, lookup: msg.Lookup, request: Request) -> Json:
        job = await self._access.find(lookup.id, request)
        found: Json = {"id": job.id}
        for key in dict.fromkeys(lookup.keys):
            if not (value := await self._value(job, key, bool(lookup.flags & msg.CURRENT))):
                raise _no_key(job, key)
            is_text = isinstance(value, str) or lookup.flags & msg.JSON_DECODE
            found[key] = value if is_text else json.dumps(value)
        return found

    async def _value(self, job: Job, key: str, is_current: bool) -> str | Json | None:
        if key == _MAIN:
            return "".join(_line(entry_of(record)) for record in await self._feed.so_far(job))
        if key == _EXEC:
            log = ExecLog(job, await self._blobs.jobspec(job.submission))
            return "".join(map(_line, log.entries(await self._feed.so_far(job))))
        if key == _OUTPUT:
            return await self._whole_output(job)
        if key == "R" and job.attempts:
            if is_current:
                return await self._jobs.resources_of(job, len(job.attempts) - 1)
            records = await self._feed.so_far(job)
            grants = [r for r in records if isinstance(r.event, ev.Alloc | ev.Realloc)]
            return ev.attached(grants[-1], ev.Allocation).R if grants else None
        if key == "jobspec":
            submission = job.submission if is_current else await self._first_submission(job)
            return await self._blobs.document(submission)
        if key == "J" and (jobspec := await self._as_submitted(job)):
            return cover(json.dumps(jobspec).encode(), job.userid, "none") + ".none"
        return None

    async def _first_submission(self, job: Job) -> ev.Submission:
        records = await self._feed.so_far(job)
        return ev.attached(records[0], ev.Origin).submission if records else job.submission

    async def _as_submitted(self, job: Job) -> Json:
        jobspec = await self._blobs.document(await self._first_submission(job), environment=True)
        if jobspec and job.cc is not None:
            jobspec["attributes"]["system"]["environment"]["FLUX_JOB_CC"] = str(job.cc)
        return jobspec

    async def _output_log(self, job: Job) -> OutputLog:
        return OutputLog(self._client, self._jobs, job, await self._blobs.jobspec(job.submission))

    async def _whole_output(self, job: Job) -> str:
        lines, size = [], 0
        async with contextlib.aclosing((await self._output_log(job)).read(follow=False)) as entries:
            async for entry in entries:
                lines.append(_line(entry))
                if (size := size + len(lines[-1])) > MAX_LOOKUP_BYTES:
                    text = f"job {job.id} has too much output for one response: attach to it"
                    raise OSError(errno.EOVERFLOW, text)
        return "".join(lines)

    @stream(msg.EventlogWatch, guests=True)
    async def watch(
        self, watch: msg.EventlogWatch, request: Request
    ) -> AsyncGenerator[_Response, None]:
        job = await self._access.find(watch.id, request)
        sentinel = [None] if watch.flags & msg.INITIAL_SENTINEL else []
        if watch.path == _OUTPUT:
            responses = self._watch_output(job, sentinel)
        elif watch.path in (_MAIN, _EXEC):
            responses = self._watch_events(job, watch.path, sentinel)
        else:
            raise _no_key(job, watch.path)
        async with contextlib.aclosing(responses):
            async for response in responses:
                yield response

    async def _watch_events(
        self, job: Job, path: str, sentinel: list[None]
    ) -> AsyncGenerator[_Response, None]:
        log = ExecLog(job, await self._blobs.jobspec(job.submission)) if path == _EXEC else None
        async with contextlib.aclosing(self._feed.follow(job)) as pages:
            async for records in pages:
                entries: Iterable[Json] = log.entries(records) if log else map(entry_of, records)
                for entry in entries:
                    yield msg.Entry(_line(entry))
                if sentinel:
                    yield sentinel.pop()
                if log and log.is_done:
                    return

    async def _watch_output(
        self, job: Job, sentinel: list[None]
    ) -> AsyncGenerator[_Response, None]:
        log = await self._output_log(job)
        for follow in (False, True) if sentinel else (True,):
            async with contextlib.aclosing(log.read(follow=follow)) as entries:
                async for entry in entries:
                    yield msg.Entry(_line(entry))
            if sentinel:
                yield sentinel.pop()

    @stream(msg.UpdateWatch, guests=True)
    async def update_watch(
        self, watch: msg.UpdateWatch, request: Request
    ) -> AsyncGenerator[Json, None]:
        if watch.key not in ("R", "jobspec"):
            raise InputError(f"{quote(watch.key)} has no updates: watch R or jobspec")
        job, told = await self._access.find(watch.id, request), None
        async with contextlib.aclosing(self._feed.follow(job)) as pages:
            async for _ in pages:
                if (value := await self._value(job, watch.key, True)) and value != told:
                    yield {watch.key: (told := value)}
