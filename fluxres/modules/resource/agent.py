"""The resource module below rank 0, and the probing of hardware, which every rank does."""

import asyncio
import contextlib
import errno
import functools
import json
import os
from collections.abc import AsyncGenerator, Callable
from pathlib import Path

from fluxres.broker.module import Context, Module, Request, rpc, stream
from fluxres.config.hwloc import HwlocInput
from fluxres.messages.resource import Gather, Gathered, Probed, Step
from fluxres.model import rankmap
from fluxres.model.errors import describe
from fluxres.model.idset import IdSet
from fluxres.model.rformat import encode_shape
from fluxres.modules.resource import bulk, guests
from fluxres.modules.resource.roll.worker import Execute, RollWorker, execute
from fluxres.topology.masks import masks_in
from fluxres.topology.probe import ProbeError, Topology, probe
from fluxres.topology.xmlfile import input_key
from fluxres.wire import typed

_MERGE_WINDOW_S = 0.005
_PROBES_AT_ONCE = 4

Answer = Callable[[Probed, IdSet], None]


class Machine:
    """The machine that this broker runs on."""

    def hostname(self) -> str:
        return os.uname().nodename

    def input_key(self, path: str | None) -> str:
        """Ranks with the same key would find the same hardware. `path` is an XML file's."""
        binding = IdSet(os.sched_getaffinity(0))
        return input_key(path) if path else f"machine:{_boot_id()}:{binding}"

    async def probe(self, path: str | None, hwloc: HwlocInput) -> Topology:
        return await probe(path, restrict=hwloc.restrict, timeout_s=hwloc.timeout_s)


class AgentModule(Module):
    """It puts large responses together again from the content module. Rank 0 serves the rest."""

    defers_to_rank_0 = True

    def __init__(
        self, context: Context, machine: Callable[[], Machine] = Machine, execute: Execute = execute
    ) -> None:
        super().__init__(context)
        context.serve(Hardware(context, machine(), lambda: IdSet([context.rank])))
        context.serve(RollWorker(context, execute))

    @stream("discover", guests=True)
    def discover(self, request: Request) -> AsyncGenerator[bytes, None]:
        return bulk.relay(self.context.client, self.rank, request)

    @rpc("status", guests=True)
    async def status(self, request: Request) -> bytes:
        responses = bulk.relay(self.context.client, self.rank, request)
        async with contextlib.aclosing(responses):
            async for response in responses:
                return guests.readable(request, response)
        raise OSError(errno.ENOSYS, "the instance is shutting down")


class Hardware:
    """Answers for the ranks that `own_ranks` gives, and asks this rank's children for the rest."""

    def __init__(self, context: Context, machine: Machine, own_ranks: Callable[[], IdSet]) -> None:
        self._context, self._machine, self._own_ranks = context, machine, own_ranks
        self._found: dict[str, Topology] = {}  # By input.
        self._held: dict[str, asyncio.Task[None]] = {}  # By input.
        self._digests: dict[str, str] = {}  # By input.
        self._probing = asyncio.Semaphore(_PROBES_AT_ONCE)

    @stream(Gather)
    async def gather(self, request: Gather) -> AsyncGenerator[Gathered, None]:
        """Each of `ranks` tells its input, probe or hostname. Equal answers travel as one."""
        step, ranks, own = request.step, request.ranks, self._own_ranks()
        answers: list[tuple[bytes, IdSet]] = []
        values: dict[bytes, Probed] = {}  # By their encoding.
        news = asyncio.Event()

        def answer(value: Probed, ranks: IdSet) -> None:
            values[key := typed.encode(value)] = value
            answers.append((key, ranks))
            news.set()

        work, rest = [], ranks - own
        work += [self._answer(step, *pair, answer) for pair in self._files(ranks & own)]
        for child, part in self._context.tree.split(rest).items():
            work.append(self._ask(child, step, part, answer))
            rest -= part
        answer(Probed(error="the rank could not be reached"), rest)
        working = asyncio.gather(*work)
        working.add_done_callback(lambda _: news.set())
        try:
            while answers or not working.done():
                await news.wait()
                await asyncio.wait([working], timeout=_MERGE_WINDOW_S)
                merged, answers = rankmap.group(answers), []
                if not working.done():
                    news.clear()
                if merged:
                    yield Gathered([(values[key], held) for key, held in merged.items()])
            working.result()
        finally:
            working.cancel()
            await asyncio.gather(working, return_exceptions=True)

    async def _ask(self, child: int, step: Step, ranks: IdSet, answer: Answer) -> None:
        try:
            async with self._context.client.call_stream(
                Gather(step, ranks), rank=child
            ) as responses:
                async for response in responses:
                    for value, held in response.answers:
                        answer(value, answered := held & ranks)
                        ranks -= answered
        except OSError as error:
            answer(Probed(error=f"the rank could not be asked: {describe(error)}"), ranks)

    def _files(self, ranks: IdSet) -> list[tuple[str | None, IdSet]]:
        hwloc = self._context.config.site.hwloc
        if hwloc.is_folder:
            return [(hwloc.file_for(rank), IdSet([rank])) for rank in ranks]
        return [(hwloc.file_for(ranks.first), ranks)] if ranks else []

    async def _answer(self, step: Step, path: str | None, ranks: IdSet, answer: Answer) -> None:
        if step == "hostname":
            answer(Probed(hostname=self._machine.hostname()), ranks)
            return
        key = self._machine.input_key(path) + json.dumps(self._masks())
        try:
            answer(Probed(input=key) if step == "input" else await self._probe(key, path), ranks)
        except (ProbeError, OSError) as error:
            answer(Probed(error=describe(error)), ranks)

    def _masks(self) -> dict[str, str]:
        """A simulated node is not this one, and a nested instance's GPUs are its parent's grant."""
        settings = self._context.config.settings
        return {} if settings.site.simulate or settings.parent else masks_in(os.environ)

    async def _probe(self, key: str, path: str | None) -> Probed:
        """The XML stays here, in the content module, until somebody asks for it."""
        if key not in self._found:
            async with self._probing:
                self._context.log.info("probing %s", path or "this machine")
                found = await self._machine.probe(path, self._context.config.site.hwloc)
            self._found[key] = found.masked(self._masks())
        found = self._found[key]
        if key not in self._held or self._held[key].done():
            self._digests[key], self._held[key] = await bulk.keep(self._context, found.xml.encode())
        return Probed(
            shape=encode_shape(found.shape),
            memory=found.memory_bytes,
            xml=self._digests[key],
            can_see_gpus=found.can_see_gpus,
        )


@functools.cache
def _boot_id() -> str:
    """Tells machines apart, where names may not, and the containers and cgroups of one machine."""
    boot_id, cgroups = (
        Path("/proc", name).read_text().strip()
        for name in ("sys/kernel/random/boot_id", "self/cgroup")
    )
    return f"{os.uname().nodename}:{boot_id}:{cgroups}:{os.stat('/dev').st_dev}"
