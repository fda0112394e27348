"""The exec module. Its one client is the jobs module, which names each run by a key."""

import asyncio
import base64
import contextlib
import errno
import os
import time
from collections.abc import AsyncGenerator
from signal import valid_signals

import msgpack

from fluxres.broker.module import Module, Request, rpc, stream
from fluxres.client.aio import AsyncClient
from fluxres.model.errors import InputError, brief, describe
from fluxres.model.idset import IdSet
from fluxres.modules.exec.cgroup import PARENT_VARIABLE
from fluxres.modules.exec.link import ShepherdLink
from fluxres.modules.exec.run import Run
from fluxres.topology.facts import cpus_of_cores
from fluxres.topology.masks import GivenGpus, Gpu, masks_in
from fluxres.topology.probe import ProbeError, probe
from fluxres.wire.message import Json

_AUDIT_S = 0.5
_SETTLE_S = 0.05
_BINDING_PATIENCE_S = 5.0  # For the probe that maps cores to CPUs.
_UNKNOWN_NODE: Json = {"cpus": []}
_ORDER = {
    "command": list,
    "cwd": str,
    "environment": dict,
    "tasks": list,
    "memory": int,
    "stdin": bool,
    "label_io": bool,
    "whole_lines": bool,
}


class ExecModule(Module):
    async def start(self) -> None:
        self._started_at = time.monotonic()
        self._runs: dict[str, Run] = {}
        self._elders: set[str] | None = None  # The jobs that a predecessor may have started.
        self._link: ShepherdLink | None = None
        self._mapping: asyncio.Task[Json] | None = None
        self._opening, self._may_start = asyncio.Lock(), asyncio.Event()
        self._auditing = self._warned = False

    async def stop(self) -> None:
        for run in self._runs.values():
            run.problem = "its exec module was stopped"
        async with self._opening:
            if self._link:
                await self._link.close()

    def running_jobs(self) -> IdSet:
        """The jobs that unloading this module would end. A run's key is EPOCH.JOB.RANK."""
        keys = (key for key, run in self._runs.items() if run.result is None)
        return IdSet(int(key.split(".")[-2]) for key in keys)

    @stream("run")
    def run(self, request: Request) -> AsyncGenerator[bytes, None]:
        """Start a run, or take up one that is there. Responses are msgpack: output, a result."""
        key = request.get("key", str)
        if key not in self._runs:
            if request.get("again", bool):
                self._check_never_began(key)
            order: Json = {name: request.get(name, kind) for name, kind in _ORDER.items()}
            self._runs[key] = Run(order, self._on_no_cgroup)
            self.spawn(self._launch(self._runs[key]))
        if request.get("end", bool):
            self._runs[key].end()
        return self._responses(self._runs[key], request.get("after", int, None))

    def _check_never_began(self, key: str) -> None:
        """A run is kept until its job's end is on disk, so only a restart here can have lost it."""
        if self._elders is None:
            self.spawn(self._learn_elders())
            raise OSError(errno.EHOSTUNREACH, "this rank has not heard of its past yet: ask again")
        if key.rpartition(".")[0] in self._elders:
            raise OSError(errno.ESRCH, "its tasks did not survive a restart")

    async def _learn_elders(self) -> None:
        """Best done early: a jobs module that restarts counts all running jobs among them."""
        if self._elders is None:
            request = {"rank": self.rank, "age": time.monotonic() - self._started_at}
            with contextlib.suppress(OSError):
                elders = set((await self.caller.rpc("job-manager.elders", request))["jobs"])
                self._elders = elders if self._elders is None else elders & self._elders

    async def _responses(self, run: Run, after: int | None) -> AsyncGenerator[bytes, None]:
        run.readers += 1
        try:
            async for number, (stream_, data) in run.spool.read(after):
                yield msgpack.packb([number, stream_, data])
            yield msgpack.packb(run.result, unicode_errors="replace")
        finally:
            run.readers -= 1

    async def _launch(self, run: Run) -> None:
        if not self._auditing:
            self._auditing = True
            self.spawn(self._audit())
        try:
            mapping = self._map_cores()
            await self._shepherd()
            await self._may_start.wait()
            if run.has_gpus:  # A guess at their names could give two jobs one device.
                await asyncio.shield(mapping)
            link = await self._shepherd()
            node = mapping.result() if mapping.done() else _UNKNOWN_NODE
            given = GivenGpus(
                [Gpu(*fields) for fields in node.get("gpus", ())], node.get("masks", {})
            )
            run.start(link, node["cpus"], given, self.broker.settings.uri(self.rank))
        except (OSError, ValueError, TypeError) as error:
            run.finish(126, f"cannot start the tasks: {describe(error)}")

    async def _shepherd(self) -> ShepherdLink:
        async with self._opening:
            if self._link is None or not self._link.is_open:
                self._link = await ShepherdLink.open(self.broker.settings.open_files)
            return self._link

    @rpc("prepare")
    async def prepare(self, request: Request) -> None:
        """Tasks are to come: get ready for them while the scheduler does."""
        self._map_cores()
        await self._learn_elders()
        await self._shepherd()

    async def _audit(self) -> None:
        """End, and then forget, the runs that nobody reads and whose job is over."""
        while self._runs:
            await asyncio.sleep(_AUDIT_S)
            with contextlib.suppress(OSError):  # Rank 0 will be back.
                await self._end_leftovers(
                    [key for key, run in self._runs.items() if not run.readers]
                )
        self._auditing = False

    async def _end_leftovers(self, keys: list[str]) -> bool:
        """Whether any of these runs is still alive, though its job is over."""
        if not keys:
            return False
        verdict, alive = await self.caller.rpc("job-manager.audit", {"keys": keys}), False
        for key in filter(self._runs.__contains__, verdict["over"]):
            self._runs[key].end()
            alive |= self._runs[key].result is None
            if verdict["stored"] and self._runs[key].result is not None:
                del self._runs[key]
        return alive

    @rpc("settle")
    async def settle(self, request: Request) -> None:
        """Answers once no task is left of a job that ended while this rank was away."""
        await self._learn_elders()
        try:
            while await self._end_leftovers([k for k, r in self._runs.items() if r.result is None]):
                await asyncio.sleep(_SETTLE_S)
        except OSError as error:
            raise OSError(errno.EAGAIN, describe(error)) from None

    def _run(self, request: Request) -> Run:
        if (run := self._runs.get(request.get("key", str))) is None:
            raise OSError(errno.ESRCH, "no such run on this rank")
        return run

    @rpc("signal")
    def signal(self, request: Request) -> None:
        if (number := request.get("signal", int)) not in valid_signals():
            raise InputError(f"no signal {brief(number)}: 'kill -l' lists them")
        self._run(request).signal(number)

    @rpc("end")
    def end(self, request: Request) -> None:
        self._run(request).end()

    @rpc("stdin")
    async def stdin(self, request: Request) -> None:
        """The write goes on if the request is cut off, so that its repeat can be ignored."""
        data, number = base64.b64decode(request.get("data", str)), request.get("number", int, 0)
        await asyncio.shield(self.spawn(self._run(request).feed(data, number)))

    @rpc("cpus")
    async def cpus(self, request: Request) -> Json:
        return await asyncio.shield(self._map_cores())

    def _map_cores(self) -> "asyncio.Task[Json]":
        """The kernel's CPU numbers for each of hwloc's cores, the GPUs, and the broker's masks."""
        if self._mapping is None:
            self._mapping = self.spawn(self._find_cpus_in_time())
        return self._mapping

    async def _find_cpus_in_time(self) -> Json:
        """A probe that hangs must not hold up jobs on cores that the configuration gave."""

        def lose_patience() -> None:
            self.log.warning("hwloc is slow to answer: until it does, tasks start unbound")
            self._may_start.set()

        timer = asyncio.get_running_loop().call_later(_BINDING_PATIENCE_S, lose_patience)
        try:
            while True:
                with contextlib.suppress(OSError):  # Whoever is asked will be back.
                    return await self._find_cpus()
                await asyncio.sleep(_AUDIT_S)
        finally:
            timer.cancel()
            self._may_start.set()

    async def _find_cpus(self) -> Json:
        """Forked ranks share a machine, and a nested instance keeps its parent's core ids."""
        settings, hwloc = self.broker.settings, self.broker.settings.site.hwloc
        if self.rank != 0 and not settings.endpoints:
            node: Json = await self.caller.rpc("exec.cpus", rank=0)
            return node | await self._described_gpus() if hwloc.is_folder else node
        if settings.parent:
            async with AsyncClient(settings.parent.uri) as parent:
                return dict(await parent.rpc("exec.cpus"))
        node = {"cpus": [], "masks": {} if settings.site.simulate else masks_in(os.environ)}
        try:
            found = await probe(None, restrict=hwloc.restrict, timeout_s=hwloc.timeout_s)
            node |= {"cpus": cpus_of_cores(found.xml), "gpus": found.gpus}
        except ProbeError as error:
            self.log.error("tasks will not be bound to their cores: %s", error)
        return node | await self._described_gpus()

    async def _described_gpus(self) -> Json:
        """Where a file describes this rank, its GPUs are those that the ids stand for."""
        hwloc = self.broker.settings.site.hwloc
        if path := hwloc.file_for(self.rank):
            with contextlib.suppress(ProbeError):  # The resource module reports that.
                return {"gpus": (await probe(path, timeout_s=hwloc.timeout_s)).gpus}
        return {}

    def _on_no_cgroup(self, why: str) -> None:
        if not self._warned:
            self._warned = True
            text = "memory is reserved but not enforced (%s): set %s to a cgroup that you may write"
            self.log.warning(text, why, PARENT_VARIABLE)
