"""The resource module on every rank: probes its own hardware, and gathers its subtree's answers."""

import asyncio
import contextlib
import errno
import functools
import json
import os
from collections.abc import AsyncGenerator, Callable
from pathlib import Path

from fluxres.broker.module import Module, Request, rpc, stream
from fluxres.model import rankmap
from fluxres.model.errors import describe
from fluxres.model.idset import IdSet
from fluxres.model.rformat import encode_shape
from fluxres.modules.resource.views import bulk, guests
from fluxres.topology.masks import masks_in
from fluxres.topology.probe import ProbeError, Topology, probe
from fluxres.topology.xmlfile import input_key
from fluxres.wire.message import Json

INPUT, PROBE, HOSTNAME = "input", "probe", "hostname"

_MERGE_WINDOW_S = 0.005
_PROBES_AT_ONCE = 4

Answer = Callable[[Json, IdSet], None]


class Agent(Module):
    defers_to_rank_0 = True
    open_to_guests: tuple[str, ...] = ("discover", "status")

    async def start(self) -> None:
        self.site = self.broker.settings.site
        self._found: dict[str, Topology] = {}  # By input.
        self._held: dict[str, asyncio.Task[None]] = {}  # By input.
        self._digests: dict[str, str] = {}  # By input.
        self._probing = asyncio.Semaphore(_PROBES_AT_ONCE)

    @property
    def stands_for(self) -> IdSet:
        return IdSet([self.rank])

    @stream("discover")
    async def discover(self, request: Request) -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(bulk.relay(self.caller, self.rank, request)) as responses:
            async for response in responses:
                yield response

    @rpc("status")
    async def status(self, request: Request) -> bytes:
        async with contextlib.aclosing(bulk.relay(self.caller, self.rank, request)) as responses:
            async for response in responses:
                return guests.readable(request, response)
        raise OSError(errno.ENOSYS, "the instance is shutting down")

    @stream("gather")
    async def gather(self, request: Request) -> AsyncGenerator[Json, None]:
        """Each of `ranks` tells its input, probe or hostname. Equal answers travel as one."""
        step, ranks = request.get("step", str), IdSet.parse(request.get("ranks", str))
        answers: list[tuple[str, IdSet]] = []
        news = asyncio.Event()

        def answer(value: Json, ranks: IdSet) -> None:
            answers.append((json.dumps(value), ranks))
            news.set()

        work, rest = [], ranks - self.stands_for
        work += [self._answer(step, *pair, answer) for pair in self._files(ranks & self.stands_for)]
        for child, part in self.broker.overlay.members.split(rest).items():
            work.append(self._ask(child, step, part, answer))
            rest -= part
        answer({"error": "the rank could not be reached"}, rest)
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
                    yield {"answers": [[json.loads(value), str(r)] for value, r in merged.items()]}
            working.result()
        finally:
            working.cancel()
            await asyncio.gather(working, return_exceptions=True)

    async def _ask(self, child: int, step: str, ranks: IdSet, answer: Answer) -> None:
        request = {"step": step, "ranks": str(ranks)}
        try:
            async with self.caller.stream("resource.gather", request, rank=child) as responses:
                async for response in responses:
                    for value, text in response.json()["answers"]:
                        answer(value, answered := IdSet.parse(text) & ranks)
                        ranks -= answered
        except OSError as error:
            answer({"error": f"the rank could not be asked: {describe(error)}"}, ranks)

    def _files(self, ranks: IdSet) -> list[tuple[str | None, IdSet]]:
        hwloc = self.site.hwloc
        if hwloc.is_folder:
            return [(hwloc.file_for(rank), IdSet([rank])) for rank in ranks]
        return [(hwloc.file_for(ranks.first), ranks)] if ranks else []

    async def _answer(self, step: str, path: str | None, ranks: IdSet, answer: Answer) -> None:
        if step == HOSTNAME:
            answer({"hostname": os.uname().nodename}, ranks)
            return
        binding = IdSet(os.sched_getaffinity(0))
        key = input_key(path) if path else f"machine:{_boot_id()}:{binding}"
        key += json.dumps(self._masks())
        try:
            answer({"input": key} if step == INPUT else await self._probe(key, path), ranks)
        except (ProbeError, OSError) as error:
            answer({"error": describe(error)}, ranks)

    def _masks(self) -> dict[str, str]:
        """A simulated node is not this one, and a nested instance's GPUs are its parent's grant."""
        return {} if self.site.simulate or self.broker.settings.parent else masks_in(os.environ)

    async def _probe(self, key: str, path: str | None) -> Json:
        """The XML stays here, in the content module, until somebody asks for it."""
        if key not in self._found:
            hwloc = self.site.hwloc
            async with self._probing:
                self.log.info("probing %s", path or "this machine")
                found = await probe(path, restrict=hwloc.restrict, timeout_s=hwloc.timeout_s)
            self._found[key] = found.masked(self._masks())
        found = self._found[key]
        if key not in self._held or self._held[key].done():
            self._digests[key], self._held[key] = await bulk.keep(self, found.xml.encode())
        return {
            "shape": encode_shape(found.shape),
            "memory": found.memory_bytes,
            "xml": self._digests[key],
            "can_see_gpus": found.can_see_gpus,
        }


@functools.cache
def _boot_id() -> str:
    """Tells machines apart, where names may not, and the containers and cgroups of one machine."""
    boot_id, cgroups = (
        Path("/proc", name).read_text().strip()
        for name in ("sys/kernel/random/boot_id", "self/cgroup")
    )
    return f"{os.uname().nodename}:{boot_id}:{cgroups}:{os.stat('/dev').st_dev}"
