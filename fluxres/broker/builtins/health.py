"""The tree and its health in Flux's words, for `flux overlay status` and `flux uptime`.

A broker attaches to its nearest ancestor that is alive, so only online ranks have a place in the
tree. Those that are not online are shown as children of rank 0.
"""

import errno
from collections import deque
from collections.abc import AsyncGenerator

from fluxres.broker.module import Context, rpc, stream
from fluxres.broker.tree import Report
from fluxres.messages import broker as msg
from fluxres.model import rankmap
from fluxres.model.errors import InputError, quote
from fluxres.model.idset import EMPTY, IdSet

_CHANGES_KEPT = 256
_CLEAN_EXIT = "stopped"  # The cause in a report, for a broker that said goodbye.


class TreeHealth:
    def __init__(self, context: Context) -> None:
        self._context, self._tree, self._clock = context, context.tree, context.clock
        self._started_at, self._report = self._clock.time(), self._tree.report
        self._lost: dict[str, IdSet] = {}  # The ranks that left without a goodbye, by cause.
        self._changes: deque[tuple[float, IdSet]] = deque(maxlen=_CHANGES_KEPT)
        self._tree.watch(self._note)

    def _note(self, report: Report) -> None:
        before, self._report = self._report, report
        self._lost = rankmap.group(
            (cause, ranks - report.online)
            for cause, ranks in [*self._lost.items(), *report.left.items()]
            if cause != _CLEAN_EXIT
        )
        changed = (before.online ^ report.online) | (before.torpid ^ report.torpid)
        self._changes.append((self._clock.time(), changed))

    @rpc(msg.GetHealth, guests=True)
    def health(self, _: msg.GetHealth) -> msg.Health:
        rank, report, now = self._context.rank, self._report, self._clock.time()
        absent = IdSet.below(len(self._tree.hosts)) - report.online if rank == 0 else EMPTY
        below = {c: ranks for c, ranks in self._tree.split(report.online).items() if c in ranks}
        absent -= IdSet([rank])
        since = self._last_changes(absent | IdSet(below))
        children = [
            msg.ChildHealth(child, _status(ranks & report.torpid, EMPTY), now - since[child])
            for child, ranks in below.items()
        ]
        causes = {child: cause for cause, ranks in self._lost.items() for child in ranks & absent}
        for child in absent:
            status = "lost" if child in causes else "offline"
            children.append(
                msg.ChildHealth(child, status, now - since[child], causes.get(child, ""))
            )
        return msg.Health(
            rank,
            _status(report.torpid | IdSet(causes), absent),
            now - (self._changes[-1][0] if self._changes else self._started_at),
            sorted(children, key=lambda child: child.rank),
        )

    def _last_changes(self, ranks: IdSet) -> dict[int, float]:
        times = dict.fromkeys(ranks, self._started_at)
        for when, changed in reversed(self._changes):
            times |= dict.fromkeys(ranks & changed, when)
            ranks -= changed
        return times

    @stream(msg.GetHealth, guests=True)
    async def follow_health(self, ask: msg.GetHealth) -> AsyncGenerator[msg.Health, None]:
        while True:
            sent = self._report
            yield self.health(ask)
            while self._report is sent:
                await self._tree.changed.wait()

    @rpc(msg.GetTopology, guests=True)
    async def topology(self, ask: msg.GetTopology) -> msg.Topology:
        every = IdSet.below(len(self._tree.hosts))
        if ask.rank not in range(len(every)):
            raise InputError(f"no rank {ask.rank}: this instance has {every}")
        children = (await self._context.client.call(msg.OverlayStatus(), rank=0)).children
        placed = IdSet.union_of([IdSet([0]), *children.values()])
        children["0"] = children.get("0", EMPTY) | (every - placed)

        def subtree(rank: int) -> msg.Topology:
            below = [subtree(child) for child in children.pop(str(rank), EMPTY)]
            return msg.Topology(rank, 1 + sum(child.size for child in below), below)

        return subtree(ask.rank)

    @rpc(msg.GetGroup, guests=True)
    async def group(self, ask: msg.GetGroup) -> msg.Group:
        if self._context.rank != 0:
            return await self._context.client.call(ask, rank=0)
        groups = {"broker.online": self._tree.online, "broker.torpid": self._report.torpid}
        if ask.name not in groups:
            raise OSError(errno.ENOENT, f"no group {quote(ask.name)}: use {' or '.join(groups)}")
        return msg.Group(groups[ask.name])

    @rpc(msg.GetState, guests=True)
    def state(self, _: msg.GetState) -> msg.BrokerState:
        state = "run" if self._context.rank != 0 or self._tree.has_quorum else "quorum"
        if self._context.lifecycle.stopping.is_set():
            state = "shutdown"
        return msg.BrokerState(state, self._clock.time() - self._started_at)

    @rpc(msg.AwaitRun, guests=True)
    async def await_run(self, _: msg.AwaitRun) -> None:
        while self._context.rank == 0 and not self._tree.has_quorum:
            await self._tree.changed.wait()


def _status(failing: IdSet, absent: IdSet) -> str:
    return "degraded" if failing else "partial" if absent else "full"
