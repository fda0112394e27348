"""The jobs module's requests, under the service name `job-manager`."""

import asyncio
import base64
import contextlib
import errno
import itertools
import os
import signal
import time
from collections.abc import AsyncGenerator

from fluxres.broker.changed import Changed
from fluxres.broker.module import Module, Request, rpc, stream
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import decode_jobspec
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.modules.jobs import overview
from fluxres.modules.jobs.manager import Manager
from fluxres.modules.jobs.output import empty_shared_file
from fluxres.modules.jobs.schedlink import STOCK_PREFIX
from fluxres.modules.jobs.schedproc import NONE, SchedulerProcess
from fluxres.modules.jobs.table import DETACHED, HELD, MODES, Ending, Job, JobTable
from fluxres.wire.message import Json

STORE_NAME = "jobs.sqlite"
MAX_ACTIVE_JOBS = 200_000
MAX_TASKS = 2**20
MAX_JOBSPEC_BYTES = 4 * 2**20

_ROWS_PER_RESPONSE = 200


class JobsModule(Module):
    """Until there is a job or a scheduler, it has no store, no process and no view of resources."""

    service = "job-manager"
    open_to_guests = ("list", "watch", "wait", "allocated", "stats-get", "sched-status")

    async def start(self) -> None:
        self._path = os.path.join(self.broker.settings.statedir, STORE_NAME)
        self._manager: Manager | None = None
        self._opening, self._is_prepared, self._changed = asyncio.Lock(), False, Changed()
        self._scheduler = SchedulerProcess(self)
        if self.broker.settings.sched:
            await self._scheduler.use(self.broker.settings.sched)
        try:
            if os.path.exists(self._path) and (await self._open()).table.active:
                self._scheduler.start_default()
        except BaseException:
            await self._scheduler.stop()
            raise

    async def stop(self) -> None:
        await self._scheduler.stop()
        async with self._opening:
            if self._manager:
                await self._manager.close()

    async def _open(self) -> Manager:
        async def open_once() -> Manager:
            async with self._opening:
                if self._manager is None:
                    manager = Manager(self, self._path, self._changed)
                    await manager.open()
                    self._manager = manager
                return self._manager

        return self._manager or await asyncio.shield(open_once())

    @rpc("submit")
    async def submit(self, request: Request) -> Json:
        if len(request.message.payload or b"") > MAX_JOBSPEC_BYTES:
            raise InputError(f"the jobspec is over {MAX_JOBSPEC_BYTES} bytes: trim the environment")
        document, mode = request.get("jobspec", dict), request.get("mode", str, DETACHED)
        spec, cc = decode_jobspec(document), IdSet.parse(request.get("cc", str, ""), strict=False)
        if mode not in MODES:
            raise InputError(f"no mode {quote(mode)}: use one of {', '.join(MODES)}")
        if self._scheduler.failure:
            raise OSError(errno.ENOSYS, self._scheduler.failure)
        self._scheduler.start_default()
        if mode != HELD and not self._is_prepared:
            self._is_prepared = True
            self.spawn(self._prepare_exec())
        manager, count = await self._open(), len(cc) or 1
        manager.follow_resources()
        if lack := await manager.inventory.impossible(spec.demand):
            raise OSError(errno.EOVERFLOW, f"the job can never run: {lack}")
        if spec.tasks > MAX_TASKS:
            raise InputError(f"the job has {spec.tasks} tasks, and the limit is {MAX_TASKS}")
        if len(manager.table.active) + count > MAX_ACTIVE_JOBS:
            text = f"at most {MAX_ACTIVE_JOBS} jobs may be queued or running: submit fewer at once"
            raise OSError(errno.EAGAIN, text)
        await empty_shared_file(spec, has_cc=bool(cc))
        stdin = request.get("stdin", bool, False) and mode != DETACHED
        context = {"cc": str(cc), "userid": request.userid, "mode": mode, "stdin": stdin}
        return {"id": await manager.log.submit(context, document, count), "count": count}

    async def _prepare_exec(self) -> None:
        with contextlib.suppress(OSError):  # The job will meet the same fault, and report it.
            await self.caller.rpc("exec.prepare")

    def _active(self, id_: object) -> tuple[Manager, Job]:
        manager = self._manager
        if type(id_) is not int:
            raise OSError(errno.EPROTO, "a job's id must be an integer")
        if manager and id_ in manager.table.active:
            return manager, manager.table.active[id_]
        if manager and id_ in manager.table.ended:
            raise OSError(
                errno.ESRCH, f"job {id_} is over already: {manager.table.ended[id_]['state']}"
            )
        raise OSError(errno.ENOENT, f"no job {brief(id_)}: see 'fluxres jobs'")

    @stream("attach")
    async def attach(self, request: Request) -> AsyncGenerator[Json, None]:
        manager, id_ = await self._open(), request.get("id", int)
        if attachment := manager.attachments.get(id_):
            reader = attachment.read(request.get("after", int, None))
            try:
                async for news in reader:
                    if "finish" in news:
                        await manager.log.stored(or_failed=True)
                    yield news
            finally:
                await reader.aclose()
        elif id_ in manager.table.ended:
            yield {"finish": manager.table.ended[id_]}
        else:
            self._active(id_)
            raise InputError(f"job {id_} writes its output to a file: it cannot be attached")

    @stream("wait")
    async def wait(self, request: Request) -> AsyncGenerator[Json, None]:
        """The rows of `count` jobs from `id` on, in that order, as they end."""
        manager, first = await self._open(), request.get("id", int)
        if (stop := first + request.get("count", int, 1)) < first:
            raise InputError("the count of jobs to wait for must not be negative")
        if first < 1 or stop > manager.table.next_id:
            absent = first if first < 1 else max(first, stop - 1)
            raise OSError(errno.ENOENT, f"no job {brief(absent)}: see 'fluxres jobs'")
        while first < stop:
            while first in manager.table.active:
                await manager.job_ended.wait()
            page = range(first, min(stop, first + _ROWS_PER_RESPONSE))
            over = list(itertools.takewhile(lambda id_: id_ not in manager.table.active, page))
            await manager.log.stored(or_failed=True)
            yield {"jobs": [manager.table.ended[id_] for id_ in over if id_ in manager.table.ended]}
            first += len(over)

    @rpc("cancel")
    async def cancel(self, request: Request) -> Json:
        """All of `ids` or none; or with `all`, every job."""
        if request.get("all", bool, False):
            jobs = list(self._manager.table.active.values()) if self._manager else []
        else:
            jobs = [self._active(id_)[1] for id_ in request.get("ids", list)]
        if self._manager:
            for job in jobs:
                self._manager.end(job, Ending("canceled", f"canceled by user {request.userid}"))
            await self._manager.log.stored(or_failed=True)
        return {"count": len(jobs)}

    @rpc("kill")
    async def kill(self, request: Request) -> None:
        """Send the tasks a signal. A job that has none yet is canceled."""
        manager, job = self._active(request.get("id", int))
        if (number := request.get("signum", int)) not in signal.valid_signals():
            raise InputError(f"no signal {brief(number)}: 'kill -l' lists them")
        if (runner := manager.runners.get(job.id)) and runner.has_tasks:
            await runner.tell("exec.signal", {"signal": number})
        else:
            manager.end(job, Ending("canceled", f"signal {number} came before it had started"))

    @rpc("stdin")
    async def stdin(self, request: Request) -> None:
        """`data` is base64, for every task. An empty one is the end of input.

        A client that counts its pieces in `number`, from 1, may safely send one again.
        """
        manager, job = self._active(request.get("id", int))
        try:
            base64.b64decode(data := request.get("data", str), validate=True)
        except ValueError:
            raise InputError(f"the data {quote(data)} is not base64: encode it") from None
        if not job.submission.stdin or (runner := manager.runners.get(job.id)) is None:
            raise InputError(f"job {job.id} takes no input now: submit with stdin, and await its R")
        await runner.feed(data, request.get("number", int, 0))

    @rpc("launch")
    def launch(self, request: Request) -> None:
        """Start a nested instance's brokers. Unlike a jobspec, this is not stored: it has a key."""
        manager, job = self._active(request.get("id", int))
        runner = manager.runners.get(job.id)
        if job.submission.mode != HELD or runner is None or runner.has_tasks or job.ending:
            raise InputError(f"job {job.id} is not an allocation that is held, and has no tasks")
        runner.launch(request.get("command", list), request.get("environment", dict))

    @rpc("release")
    async def release(self, request: Request) -> None:
        """The holder of an allocation is done with it."""
        manager, job = self._active(request.get("id", int))
        if job.submission.mode != HELD or job.id not in manager.runners:
            raise InputError(f"job {job.id} is not an allocation that is held: cancel it")
        manager.runners[job.id].release(request.get("status", int, 0) % 256)
        while job.id in manager.table.active:
            await manager.job_ended.wait()

    @stream("list")
    async def rows(self, request: Request) -> AsyncGenerator[Json, None]:
        """One moment's rows, in order of id: the active jobs, `all`, or those of `ids`."""
        ids, manager, rows = request.get("ids", list, None), self._manager, list[Json]()
        if ids is not None and any(type(id_) is not int for id_ in ids):
            raise OSError(errno.EPROTO, "a job's id must be an integer")
        if manager:
            active, ended = manager.table.active, manager.table.ended
            every = request.get("all", bool, False)
            ids = [*active, *(ended if every else ())] if ids is None else ids
            rows += manager.rows((active[i] for i in ids if i in active), self._no_scheduler())
            rows += [ended[i] for i in ids if i in ended]
        if absent := set(ids or ()) - {row["id"] for row in rows}:
            self._active(min(absent))
        rows.sort(key=lambda row: row["id"])
        for start in range(0, len(rows), _ROWS_PER_RESPONSE):
            yield {"jobs": rows[start : start + _ROWS_PER_RESPONSE]}

    @stream("watch")
    def watch(self, request: Request) -> AsyncGenerator[Json, None]:
        ranks = request.get("ranks", str, None)
        return overview.follow(
            lambda: self._manager.table if self._manager else JobTable(),
            self._changed,
            None if ranks is None else IdSet.parse(ranks, strict=False),
            request.get("rows", int, 20),
            request.get("batch", float, 0.0),
        )

    def _no_scheduler(self) -> str:
        if self._scheduler.choice in (NONE, ""):
            return "waits for a scheduler: start one with 'fluxres sched use NAME'"
        return (
            self._scheduler.failure or f"waits for the scheduler {self._scheduler.choice} to start"
        )

    @rpc("allocated")
    def allocated(self, request: Request) -> Json:
        manager = self._manager
        if manager is None:
            return {"R": encode_r(ResourceSet())}
        return {"R": encode_r(manager.ledger.allocated(manager.inventory.now.resources))}

    @rpc("audit")
    async def audit(self, request: Request) -> Json:
        """Which of an exec module's runs, EPOCH.JOB.RANK, no job waits for any more."""
        manager = await self._open()
        living = {f"{manager.log.epoch}.{id_}": runner for id_, runner in manager.runners.items()}

        def is_over(key: object) -> bool:
            job, _, rank = str(key).rpartition(".")
            return job not in living or not living[job].abandoned.isdisjoint(IdSet.parse(rank))

        over = list(filter(is_over, request.get("keys", list)))
        await manager.log.stored(or_failed=True)
        return {"over": over, "stored": not manager.log.failure}

    @rpc("elders")
    def elders(self, request: Request) -> Json:
        """The jobs, EPOCH.JOB, that may have begun on `rank` before its exec module, `age` old.

        The time that the request took only adds to them, and no wall clock is read.
        """
        rank, born_at = request.get("rank", int), time.monotonic() - request.get("age", float)
        if (manager := self._manager) is None:
            return {"jobs": []}
        runs_all = self.broker.settings.site.simulate
        return {
            "jobs": [
                f"{manager.log.epoch}.{id_}"
                for id_, runner in manager.runners.items()
                if runner.begun_at <= born_at and (runs_all or rank in runner.grant.ranks)
            ]
        }

    @rpc("stats-get")
    def stats(self, request: Request) -> Json:
        table = self._manager.table if self._manager else None
        return {
            "active_jobs": len(table.active) if table else 0,
            "inactive_jobs": len(table.ended) if table else 0,
            "max_jobid": table.next_id - 1 if table else 0,
            # Flux's tools look for these. fluxres has neither a job journal nor housekeeping.
            "journal": {"listeners": 0, "events": 0},
            "housekeeping": {"running": {}, "config": {"release-after": -1.0, "command": ""}},
        }

    @stream("sched-hello")
    async def hello(self, request: Request) -> AsyncGenerator[Json, None]:
        manager = await self._open()
        manager.follow_resources()
        async for response in manager.sched.hello():
            yield response

    @rpc("sched-lookup")
    async def lookup(self, request: Request) -> Json:
        return (await self._open()).sched.lookup(request.get("id", int))

    @rpc("sched-ready")
    def ready(self, request: Request) -> Json:
        choice = self._scheduler.choice  # Flux's own schedulers do not say their name.
        unnamed = choice if choice.startswith(STOCK_PREFIX) else "(unnamed)"
        mode, name = request.get("mode", str), brief(request.get("name", str, unnamed), 400)
        limit = request.get("limit", int) if mode == "limited" else MAX_ACTIVE_JOBS
        if mode not in ("limited", "unlimited") or limit < 1:
            raise InputError("mode must be 'unlimited', or 'limited' with a limit of 1 or more")
        if self._manager is None:
            raise OSError(errno.EPROTO, "send job-manager.sched-hello first")
        count = self._manager.sched.ready(name, min(limit, MAX_ACTIVE_JOBS))
        asyncio.get_running_loop().call_soon(self._manager.sched.flush)  # After this response.
        return {"count": count}

    @rpc("sched-use")
    async def use(self, request: Request) -> None:
        if not (choice := request.get("name", str)) or not choice.isprintable():
            raise InputError(f"no scheduler {quote(choice)}: give a name, a file's path, or none")
        if "sched" in self.broker.router.services and self._scheduler.pid is None:
            raise OSError(errno.EBUSY, "a scheduler that was started by hand is running: stop it")
        await asyncio.shield(self._scheduler.use(choice))

    @rpc("sched-status")
    def sched_status(self, request: Request) -> Json:
        link, process = self._manager and self._manager.sched, self._scheduler
        is_ready = bool(link and link.is_ready)
        state = "starting" if process.choice not in (NONE, "") else "not started"
        return {
            "name": link.name if link and is_ready else process.choice,
            "state": "running" if is_ready else "failed" if process.failure else state,
            "pid": process.pid,
            "restarts": process.restarts,
            "failure": process.failure,
        }
