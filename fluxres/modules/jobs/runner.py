"""One running job: its tasks on each rank, its output, its time limit, and its end."""

import asyncio
import errno
import math
import time
from collections.abc import Callable

import msgpack

from fluxres.broker.module import Module
from fluxres.model.allocation import Share, place_tasks, shares
from fluxres.model.duration import format_duration
from fluxres.model.errors import describe
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.pools import environment_of
from fluxres.model.resources import ResourceSet
from fluxres.modules.jobs.output import ClientSink, FileSink, fill_in
from fluxres.modules.jobs.table import HELD, Ending, Job
from fluxres.wire.message import Json

_RECONNECT_S = 0.1
_HURRY_AFTER_S = 2.5  # The exec module has sent SIGKILL by then.
_RELEASE_PATIENCE_S = 15.0


class Runner:
    def __init__(
        self,
        module: Module,
        job: Job,
        key: str,
        sink: ClientSink | FileSink,
        end: Callable[[Job, Ending], None],
    ) -> None:
        assert job.grant is not None
        self.job, self.status, self.has_begun = job, 0, False
        self.abandoned = EMPTY
        self.begun_at = -math.inf  # On the monotonic clock; unknown for a job that was taken up.
        self.grant: ResourceSet = job.grant
        self._module, self._key, self._sink, self._end = module, key, sink, end
        self._shares = shares(self.grant)
        self._parts: dict[int, asyncio.Task[None]] = {}  # By rank.
        self._launched, self._released = asyncio.Event(), asyncio.Event()
        self._loop = asyncio.get_running_loop()

    async def run(self, *, again: bool) -> None:
        """`again` takes up tasks that an earlier jobs module started."""
        timer, self.has_begun = None, True
        if not again:
            self.begun_at = time.monotonic()
        if self.grant.expiration:
            timer = self._loop.call_later(self.grant.expiration - time.time(), self._time_out)
        try:
            if self.job.ending and not again:
                return
            if self.job.submission.mode == HELD:
                await self._released.wait()
                await self.tell("exec.end", {})
            else:
                await self._start_tasks(again)
            if self._parts:
                await asyncio.wait(self._parts.values())
        finally:
            self._launched.set()
            if timer:
                timer.cancel()

    async def _start_tasks(self, again: bool) -> None:
        try:
            await self._sink.begin(again=again)
        except OSError as error:
            self._end(self.job, Ending("failed", describe(error)))
        if self.job.ending and not again:
            return
        first = 0
        for rank, tasks in place_tasks(
            self.job.spec.demand, self.job.spec.tasks, self._shares
        ).items():
            if rank not in self.abandoned:
                order = self._order(rank, first, tasks)
                self._parts[rank] = self._module.spawn(self._run_part(rank, order, again))
            first += len(tasks)
        self._launched.set()

    def _time_out(self) -> None:
        limit_s = self.job.spec.duration_s
        if math.isclose(self.grant.expiration - self.grant.starttime, limit_s, abs_tol=1e-3):
            self._end(
                self.job, Ending("timeout", f"its time limit of {format_duration(limit_s)} ran out")
            )
        else:
            self._end(self.job, Ending("timeout", "the instance's own allocation ran out"))

    def _order(self, rank: int, first: int, tasks: list[Share]) -> Json:
        job, spec = self.job, self.job.spec
        ids = {"JOB_ID": job.id, "JOB_SIZE": spec.tasks, "JOB_NNODES": self.grant.nnodes}
        ids |= {} if job.cc is None else {"JOB_CC": job.cc}
        ours = {f"{who}_{name}": str(v) for name, v in ids.items() for who in ("FLUXRES", "FLUX")}
        ours |= environment_of(job.lease) if job.lease else {}
        return {
            "key": f"{self._key}.{rank}",
            "command": [fill_in(word, job) for word in spec.command],
            "cwd": spec.cwd,
            "environment": {**spec.environment, **ours},
            "tasks": [[n, str(t.cores), str(t.gpus)] for n, t in enumerate(tasks, first)],
            "memory": self._shares[rank].memory_bytes if spec.demand.memory_bytes else 0,
            "stdin": job.submission.stdin,
            "label_io": spec.label_io,
            "whole_lines": spec.tasks > 1 or job.cc is not None,
        }

    async def _run_part(self, rank: int, order: Json, again: bool) -> None:
        """A lost link is waited out: if the rank itself is gone, `abandon` ends the wait."""
        after = None if again else 0
        while True:
            request = order | {"again": again, "after": after, "end": self.job.ending is not None}
            try:
                async with self._module.caller.stream(
                    "exec.run", request, rank=self._at(rank)
                ) as rs:
                    async for response in rs:
                        if isinstance(news := msgpack.unpackb(response.payload or b""), dict):
                            self._conclude(rank, news["status"], news["note"])
                            return
                        after = news[0]
                        await self._write(news[1], news[2])
                self._conclude(rank, 1, "the instance shut down")
                return
            except OSError as error:
                if error.errno != errno.EHOSTUNREACH:
                    self._conclude(rank, 1, describe(error))
                    return
            again = True
            await asyncio.sleep(_RECONNECT_S)

    def _at(self, rank: int) -> int:
        return 0 if self._module.broker.settings.site.simulate else rank

    async def _write(self, stream: int, data: bytes) -> None:
        try:
            await self._sink.write(stream, data)
        except OSError as error:
            self._end(self.job, Ending("failed", describe(error)))

    def _conclude(self, rank: int, status: int, note: str) -> None:
        is_held = self.job.submission.mode == HELD  # Its status is its holder's.
        if not (is_held or (self.job.ending and self.status)):  # The first failure, not the kills.
            self.status = max(self.status, status)
        if note:
            self._end(self.job, Ending("failed", f"rank {rank}: {note}"))

    def end(self) -> None:
        """Have the tasks killed. The holder of an allocation gets some time to give it back."""
        self._module.spawn(self.tell("exec.end", {}))
        self._loop.call_later(_HURRY_AFTER_S, self._sink.hurry)
        self._loop.call_later(_RELEASE_PATIENCE_S, self._released.set)

    def launch(self, command: list[str], environment: Json) -> None:
        """In an allocation that is held: one task on each rank, which binds its own tasks."""
        for number, rank in enumerate(self._shares):
            order = self._order(rank, number, [Share()])
            order |= {"command": command, "environment": environment, "memory": 0}
            self._parts[rank] = self._module.spawn(self._run_part(rank, order, again=False))

    def release(self, status: int) -> None:
        self.status = status
        self._released.set()

    def abandon(self, ranks: IdSet) -> None:
        """These ranks are offline: stop waiting for their tasks."""
        self.abandoned |= ranks
        for rank, part in self._parts.items():
            if rank in ranks:
                part.cancel()

    @property
    def has_tasks(self) -> bool:
        return bool(self._parts)

    async def feed(self, data: str, number: int) -> None:
        await self._launched.wait()
        await self.tell("exec.stdin", {"data": data, "number": number})

    async def tell(self, topic: str, payload: Json) -> None:
        """Send a request to each rank that still has tasks. A lost link is waited out."""

        async def tell_one(rank: int) -> None:
            request = payload | {"key": f"{self._key}.{rank}"}
            while not self._parts[rank].done():
                try:
                    await self._module.caller.rpc(topic, request, rank=self._at(rank))
                    return
                except OSError as error:
                    if error.errno != errno.EHOSTUNREACH:
                        return
                await asyncio.sleep(_RECONNECT_S)

        await asyncio.gather(*(tell_one(r) for r, part in self._parts.items() if not part.done()))
