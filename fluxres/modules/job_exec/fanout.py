"""Carries one run down the tree to some of its ranks, and merges their progress on the way up.

Each child that has ranks below it gets one `Watch` stream, and does the same for its own children.
So a run costs a broker messages by its number of children, however many ranks it has.
"""

import asyncio
import errno
from collections.abc import AsyncGenerator, Callable

from msgspec.structs import replace

from fluxres.broker.module import Context, rpc, stream
from fluxres.broker.tree import Tree
from fluxres.messages.exec import Finished, Key, Raised
from fluxres.model.errors import describe
from fluxres.model.idset import IdSet
from fluxres.modules.job_exec.node import Node
from fluxres.modules.job_exec.protocol import Progress, Release, Watch
from fluxres.modules.job_exec.run import KILLED, Run

_RETRY_S = 0.2
_MAX_REFUSALS = 50  # Ten seconds, for an exec module that is being reloaded.


class Fanout:
    """`on_change` is called when `progress` has changed, or `is_misplaced` has become true."""

    def __init__(
        self, context: Context, node: Node, watch: Watch, on_change: Callable[[], None]
    ) -> None:
        self.progress = Progress()
        self.unfinished = watch.ranks
        self.is_misplaced = False  # A rank is not below this broker, so the parent must try again.
        self._context, self._node, self._on_change = context, node, on_change
        self._own_rank = IdSet([context.rank])
        self._local: Run | None = None
        self._streams: dict[asyncio.Task[None], IdSet] = {}
        self._total: Finished | None = None  # Of the ranks that have finished.
        self.set_watch(watch)

    def set_watch(self, watch: Watch) -> None:
        """What is wanted of the ranks that are asked from now on."""
        self._watch = watch
        self._deadline = self._context.clock.monotonic() + watch.time_left_s

    def send_to(self, ranks: IdSet) -> None:
        """Ask these ranks for the first time."""
        self._open(ranks - self._own_rank, self._watch.resume)
        if self._context.rank in ranks:
            self._local = self._node.watch(self._watch, self._on_local_progress)
            if self._local.is_finished:
                self._leave_local()

    def update(self, watch: Watch) -> None:
        """Tell the ranks that have been asked what is wanted now."""
        self.set_watch(watch)
        if self._local:
            self._local.update(watch)
        if self._streams:
            self._open(self._close_streams() & self.unfinished, resume=True)

    def close(self) -> None:
        self._close_streams()
        self._leave_local()

    def _leave_local(self) -> None:
        if local := self._local:
            self._local = None
            self._node.unwatch(local, self._on_local_progress)

    def _close_streams(self) -> IdSet:
        streams, self._streams = self._streams, {}
        for task in streams:
            task.cancel()
        return IdSet.union_of(streams.values())

    def _open(self, ranks: IdSet, resume: bool, refusals: int = 0) -> None:
        if not ranks:
            return
        tree = self._context.tree
        for target, below in targets(tree, ranks).items():
            self._spawn(target, below, resume, refusals)
            ranks -= below
        if ranks and self._context.rank and not ranks <= tree.online:
            self.is_misplaced = True
            self._on_change()
        elif ranks:  # They will attach again, or the job manager will abandon them.
            self._spawn(None, ranks, resume, refusals)

    def _spawn(self, target: int | None, ranks: IdSet, resume: bool, refusals: int) -> None:
        self._streams[self._context.spawn(self._follow(target, ranks, resume, refusals))] = ranks

    async def _follow(self, target: int | None, ranks: IdSet, resume: bool, refusals: int) -> None:
        """Follow one stream. If it breaks, or there is no way to `ranks` yet, open others."""
        task, error = asyncio.current_task(), None
        assert task is not None
        if target is not None:
            try:
                await self._read(target, ranks, resume)
            except OSError as failure:
                error = failure
            resume = True
        is_refused = error is not None and error.errno != errno.EHOSTUNREACH
        if ranks & self.unfinished:
            await asyncio.sleep(_RETRY_S)
        if self._streams.pop(task, None) is None or not (ranks := ranks & self.unfinished):
            return
        if not is_refused:
            self._open(ranks, resume)
        elif len(ranks) > 1:  # A router has no exec module: ask each rank by itself.
            for rank in ranks:
                self._spawn(rank, IdSet([rank]), resume, 0)
        elif error and error.errno == errno.ENOSYS and refusals < _MAX_REFUSALS:
            self._open(ranks, resume, refusals + 1)
        elif error:
            note, now = f"rank {ranks}: {describe(error)}", self._context.clock.time()
            raised = Raised(self._watch.key, now, "node-failure", note, rank=ranks.first)
            self._merge(ranks, Progress(raised=raised, finished=self.lost(ranks)))

    async def _read(self, target: int, ranks: IdSet, resume: bool) -> None:
        left_s = self._deadline - self._context.clock.monotonic() if self._watch.expiration else 0
        watch = replace(self._watch, ranks=ranks, resume=resume, time_left_s=left_s)
        async with self._context.client.call_stream(watch, rank=target) as responses:
            async for progress in responses:
                self._merge(ranks, progress)

    def lost(self, ranks: IdSet) -> Finished:
        """The end of ranks that cannot tell how their tasks ended."""
        now = self._context.clock.time()
        return Finished(self._watch.key, now, KILLED.wait_status, KILLED.status, unconfirmed=ranks)

    def _on_local_progress(self, progress: Progress) -> None:
        if progress.finished:
            self._leave_local()
        if self._context.rank in self._watch.spare:
            raised, finished = progress.raised, progress.finished
            raised = None if raised and raised.type == "node-failure" else raised
            progress = replace(
                progress, raised=raised, finished=finished and without_status(finished)
            )
        self._merge(self._own_rank, progress)

    def _merge(self, ranks: IdSet, news: Progress) -> None:
        ours = self.progress
        before = replace(ours)
        ours.started, ours.endpoint = ours.started or news.started, ours.endpoint or news.endpoint
        ours.moved = news.moved or ours.moved
        ours.task_failed = ours.task_failed or news.task_failed
        ours.raised = ours.raised or news.raised
        is_end = news.finished is not None and ranks <= self.unfinished
        if is_end and news.finished:
            self.count_as_finished(ranks, news.finished)
        if ours != before or (is_end and not self._context.rank):
            self._on_change()

    def count_as_finished(self, ranks: IdSet, finished: Finished) -> None:
        self._total = _add(self._total, finished) if self._total else finished
        self.unfinished -= ranks
        if not self.unfinished:
            self.progress.finished = self._total


def without_status(finished: Finished) -> Finished:
    return replace(finished, wait_status=0, status=0)


def _add(one: Finished, other: Finished) -> Finished:
    return Finished(
        one.key,
        max(one.time, other.time),
        max(one.wait_status, other.wait_status),
        max(one.status, other.status),
        max(one.peak_memory_bytes, other.peak_memory_bytes),
        one.cpu_s + other.cpu_s,
        one.unconfirmed | other.unconfirmed,
    )


def targets(tree: Tree, ranks: IdSet) -> dict[int, IdSet]:
    """Whom to ask about which ranks: a child, or the rank itself if it is the only one there."""
    return {
        below.first if len(below) == 1 else child: below
        for child, below in tree.split(ranks).items()
    }


class Relay:
    """Serves the parent's side of the above."""

    def __init__(self, context: Context, node: Node) -> None:
        self._context, self._node = context, node

    @stream(Watch)
    async def watch(self, watch: Watch) -> AsyncGenerator[Progress, None]:
        changed = asyncio.Event()
        fanout = Fanout(self._context, self._node, watch, changed.set)
        try:
            fanout.send_to(watch.ranks)
            while True:
                await changed.wait()
                changed.clear()
                if fanout.is_misplaced:
                    raise OSError(errno.EHOSTUNREACH, "a rank has left this part of the tree")
                yield (progress := replace(fanout.progress))
                if progress.finished:
                    return
        finally:
            fanout.close()

    @rpc(Release)
    def release(self, release: Release) -> None:
        own_rank, onward = self._context.rank, dict[int, list[tuple[Key, IdSet]]]()
        for key, ranks in release.runs:
            if own_rank in ranks:
                self._node.release(key)
            if len(ranks) > (own_rank in ranks):
                for target, below in targets(self._context.tree, ranks).items():
                    onward.setdefault(target, []).append((key, below))
        for target, runs in onward.items():
            self._context.client.notify(Release(runs), rank=target)
