"""One job's tasks on one rank. They go on while no one listens, so a lost link loses no job."""

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from typing import Any

from fluxres.broker.changed import Changed
from fluxres.broker.spool import Spool
from fluxres.model.idset import IdSet
from fluxres.model.size import format_size
from fluxres.modules.exec.link import ShepherdLink
from fluxres.modules.exec.pipes import Chunk, Input, Output
from fluxres.topology.masks import MASKS, GivenGpus
from fluxres.wire.message import Json

KILL_AFTER_S = 2.0


class Run:
    def __init__(self, order: Json, on_no_cgroup: Callable[[str], None]) -> None:
        self.spool: Spool[Chunk] = Spool()
        self.result: Json | None = None
        self.readers = 0
        self._order, self._on_no_cgroup = order, on_no_cgroup
        self._link: ShepherdLink | None = None
        self._early_signal, self._is_ending = 0, False
        self._outputs: list[Output] = []
        self._inputs: list[Input] = []
        self._changed = Changed()
        self._feeding, self._last_fed = asyncio.Lock(), 0
        self.problem = ""  # Why the tasks were killed, if that was not the job's doing.

    @property
    def has_gpus(self) -> bool:
        return any(gpus for _, _, gpus in self._order["tasks"])

    def start(
        self, link: ShepherdLink, cpus_of_core: Sequence[Sequence[int]], given: GivenGpus, uri: str
    ) -> None:
        order, self._link = self._order, link
        if self._early_signal:
            self.finish(128 + self._early_signal)
            return
        environment = {name: v for name, v in order["environment"].items() if name not in MASKS}
        tasks = [
            _task(
                place,
                cpus_of_core,
                number,
                cores,
                given.task_environment(IdSet.parse(gpus), environment),
            )
            for place, (number, cores, gpus) in enumerate(order["tasks"])
        ]
        self._mark = link.start(
            self._on_news,
            command=order["command"],
            cwd=order["cwd"],
            environment=environment | {"FLUXRES_URI": uri, "FLUX_URI": uri},
            stdin=order["stdin"],
            memory_bytes=order["memory"],
            tasks=tasks,
        )

    def _on_news(self, news: tuple[Any, ...], fds: list[int]) -> None:
        order = self._order
        match news:
            case "task", _, _ if len(fds) < 2 + order["stdin"]:  # The kernel dropped the rest.
                for fd in fds:
                    os.close(fd)
                self.problem = "its broker has too many open files: raise 'ulimit -Hn'"
                self.signal(signal.SIGKILL)
            case "task", _, place:
                label = b"" if order["whole_lines"] else None
                label = b"%d: " % order["tasks"][place][0] if order["label_io"] else label
                self._outputs += [
                    Output(fd, n, label, self.spool) for n, fd in enumerate(fds[:2], 1)
                ]
                self._inputs += map(Input, fds[2:])
                self._changed.notify()
            case "no cgroup", _, why:
                self._on_no_cgroup(why)
            case "done", _, status, note, ran_out:
                if ran_out and status:
                    note = (
                        f"out of memory: the limit on this node was {format_size(order['memory'])}"
                    )
                self.finish(status, self.problem or note)

    def finish(self, status: int, note: str = "") -> None:
        pipes: list[Output | Input] = [*self._outputs, *self._inputs]
        for pipe in pipes:
            pipe.finish()
        self._order, self._outputs, self._inputs = {}, [], []
        self.result = {"status": status, "note": note}
        self.spool.close()
        self._changed.notify()

    def signal(self, number: int) -> None:
        if self._link is None:
            self._early_signal = number
        elif self.result is None:
            self._link.signal(self._mark, number)

    def end(self) -> None:
        if not self._is_ending and self.result is None:
            self._is_ending = True
            self.signal(signal.SIGTERM)
            asyncio.get_running_loop().call_later(KILL_AFTER_S, self.signal, signal.SIGKILL)

    async def feed(self, data: bytes, number: int) -> None:
        """Give every task this input. None at all ends it. A `number` other than 0 counts once."""
        async with self._feeding:
            if not 0 < number <= self._last_fed:
                self._last_fed = number or self._last_fed
                await self._feed(data)

    async def _feed(self, data: bytes) -> None:
        while self.result is None and len(self._outputs) < 2 * len(self._order["tasks"]):
            await self._changed.wait()
        for pipe in self._inputs:
            if data:
                await pipe.write(data)
            else:
                pipe.finish()


def _task(
    place: int,
    cpus_of_core: Sequence[Sequence[int]],
    number: int,
    cores: str,
    gpu_variables: dict[str, str],
) -> Json:
    """Cores that this machine lacks are not bound."""
    real = IdSet.parse(cores) & IdSet.below(len(cpus_of_core))
    ids = {"TASK_RANK": str(number), "TASK_LOCAL_ID": str(place)}
    return {
        "cpus": [cpu for core in real for cpu in cpus_of_core[core]],
        "environment": {
            f"{who}_{name}": v for name, v in ids.items() for who in ("FLUXRES", "FLUX")
        }
        | {"FLUXRES_TASK_CORES": cores}
        | gpu_variables,
    }
