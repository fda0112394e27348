"""Rank 0's service for the job manager: it takes orders, and streams reports back."""

import asyncio
import errno
import itertools
from collections.abc import AsyncGenerator

from fluxres.broker.changed import Changed
from fluxres.broker.module import Context, rpc, stream
from fluxres.messages import exec as messages
from fluxres.messages.exec import Follow, Key, Leftover, Order, Orders, Report, Reports
from fluxres.model.idset import IdSet
from fluxres.modules.job_exec.coordinator import Coordinator
from fluxres.modules.job_exec.fanout import Relay
from fluxres.modules.job_exec.node import Node
from fluxres.modules.job_exec.protocol import Age, AskAge, Audit, Release, Unwanted
from fluxres.modules.job_exec.recent import RecentSet

_RUNS_PER_BATCH = 256
_GATHER_LEFTOVERS_S = 1.0  # The ranks of one run come to their audits one by one.


class Session:
    def __init__(self, context: Context, node: Node, relay: Relay) -> None:
        self._context, self._node, self._relay = context, node, relay
        self._number = 0  # Of the present session. There has been none while it is 0.
        self._runs: dict[Key, Coordinator] = {}
        self._announced: set[Key] = set()  # Wanted, though no Start has come yet.
        self._with_news: dict[Key, Coordinator] = {}
        self._reported: dict[Key, tuple[Report | None, ...]] = {}  # In the present session.
        self._gathering: dict[Key, Leftover] = {}
        self._leftovers: list[Report] = []  # To be reported.
        self._known_leftovers: RecentSet[Key] = RecentSet()
        self._changed = Changed()

    @stream(Follow)
    async def follow(self, follow: Follow) -> AsyncGenerator[Reports, None]:
        number = self._number = self._number + 1
        wanted = set(follow.keys)
        for key in self._runs.keys() - wanted:  # Their ranks will find out at their next audit.
            self._runs.pop(key).close()
        self._announced = wanted - self._runs.keys()
        self._with_news, self._reported = dict(self._runs), {}
        self._changed.notify()
        yield Reports(self._take_reports())
        while number == self._number:
            if reports := self._take_reports():
                yield Reports(reports)
            elif not self._with_news:
                await self._changed.wait()

    def _take_reports(self) -> list[Report]:
        reports, self._leftovers = self._leftovers, []
        for key in list(itertools.islice(self._with_news, _RUNS_PER_BATCH)):
            now = self._with_news.pop(key).progress
            latest = (now.started, now.moved, now.task_failed, now.raised, now.finished)
            before, self._reported[key] = self._reported.get(key, ()), latest
            reports += [report for report in latest if report and report not in before]
        return reports

    def _on_change(self, run: Coordinator) -> None:
        if run.key in self._runs:
            self._with_news[run.key] = run
            self._changed.notify()

    @rpc(Orders)
    def orders(self, orders: Orders) -> None:
        released: list[tuple[Key, IdSet]] = []
        for order in orders.orders:
            if isinstance(order, messages.Start):
                self._start(order)
            elif isinstance(order, messages.Forget):
                released += self._forget(order.key)
            elif (run := self._runs.get(order.key)) and not run.progress.finished:
                _carry_out(order, run)
        if released:
            self._relay.release(Release(released))

    def _start(self, start: messages.Start) -> None:
        if start.key not in self._runs:
            self._announced.discard(start.key)
            run = Coordinator(self._context, self._node, start, self._on_change)
            self._runs[start.key] = run
            run.begin()

    def _forget(self, key: Key) -> list[tuple[Key, IdSet]]:
        self._announced.discard(key)
        self._with_news.pop(key, None)
        self._reported.pop(key, None)
        if (run := self._runs.pop(key, None)) is None:
            return []
        run.close()
        return [(key, run.ranks)]

    @rpc(AskAge)
    def age(self, question: AskAge) -> Age:
        """The wall clock is used only for a run from before a restart, unless it has gone back."""
        clock, run = self._context.clock, self._runs.get(question.key)
        if run is None or question.rank in run.abandoned:
            return Age(None)
        known_s = clock.monotonic() - run.created_at
        age_s = clock.time() - question.key[1] if run.is_resumed else known_s
        return Age(age_s if age_s >= known_s else None)

    @rpc(Audit)
    def audit(self, audit: Audit) -> Unwanted:
        if not self._number:
            raise OSError(errno.EAGAIN, "the job manager has not said yet which jobs it wants")
        unwanted = [held for held in audit.runs if not self._is_wanted(held.key, audit.rank)]
        for held in unwanted:
            run = self._runs.get(held.key)
            if held.is_alive and not (run and run.is_instance):  # Its nodes may leave one by one.
                self._note_leftover(held.key, held.name, audit.rank)
        keys = [held.key for held in unwanted]
        return Unwanted(keys, may_be_wanted_again=any(key in self._runs for key in keys))

    def _is_wanted(self, key: Key, rank: int) -> bool:
        run = self._runs.get(key)
        return rank not in run.abandoned if run else key in self._announced

    def _note_leftover(self, key: Key, name: str, rank: int) -> None:
        if leftover := self._gathering.get(key):
            leftover.ranks |= IdSet([rank])
        elif key not in self._known_leftovers:
            self._known_leftovers.add(key)
            self._gathering[key] = Leftover(key, self._context.clock.time(), name, IdSet([rank]))
            self._context.spawn(self._report_leftover(key))

    async def _report_leftover(self, key: Key) -> None:
        await asyncio.sleep(_GATHER_LEFTOVERS_S)
        self._leftovers.append(self._gathering.pop(key))
        self._changed.notify()


def _carry_out(order: Order, run: Coordinator) -> None:
    match order:
        case messages.Cancel():
            run.cancel()
        case messages.Signal():
            run.signal(order.signum, order.number)
        case messages.Extend():
            run.extend(order.expiration)
        case messages.Abandon():
            run.abandon(order.ranks)
