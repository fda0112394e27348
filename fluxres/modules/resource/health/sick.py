"""Drains the nodes that keep dying, and those that the job service finds sick.

These drains have the source `sick`, share the health check's cap, and stay until an admin lifts
them. What leads up to one is kept only in memory, so a restart of rank 0 counts from 0 again.
"""

import asyncio
import contextlib
import logging
import os
from collections import Counter
from collections.abc import AsyncGenerator, Callable

from fluxres.broker.module import Context, rpc, stream
from fluxres.messages.resource import HEALTH, SICK, DrainSick, SickDrained, Suspect
from fluxres.model.duration import format_duration
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource import drain, events
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.health import verdicts
from fluxres.modules.resource.state import State
from fluxres.store.events import Record

SPARED_S = 600.0  # For so long does a sick node that the cap has spared count as capped.

_PLANNED = "stopped"  # The cause of an `offline` event if the broker was told to stop.
_logger = logging.getLogger("health")


class SickNodes:
    def __init__(self, context: Context, log: Log, on_change: Callable[[], None]) -> None:
        self.deaths = 0
        self.self_drains = Counter[str]()  # By cause.
        self._context, self._log, self._on_change = context, log, on_change
        self._died_at: dict[int, list[float]] = {}
        self._spared_at: dict[int, float] = {}
        self._suspects = Counter[int]()
        log.on_published.append(self._count)

    @property
    def suspects(self) -> IdSet:
        """The ranks that are kept pending while the job service finds out whether they are sick."""
        return IdSet(+self._suspects) if self._suspects else EMPTY

    @property
    def spared(self) -> IdSet:
        since = self._context.clock.monotonic() - SPARED_S
        lately = IdSet(rank for rank, time in self._spared_at.items() if time > since)
        return (lately & self._log.state.ranks) - self._log.state.drains.ranks

    @rpc(DrainSick)
    async def drain(self, request: DrainSick) -> SickDrained:
        def decide(draft: Draft) -> tuple[IdSet, IdSet]:
            state = draft.state
            ranks = (request.ranks & state.ranks) - state.drains.of_source(SICK)
            in_service = ranks - state.drains.ranks
            spared = in_service - in_service.head(self._room(state))
            if ranks := ranks - spared:
                order = drain.Order(ranks, os.getuid(), request.reason, source=SICK)
                drain.post(draft, events.Drain, order, cause=request.cause)
            return ranks, spared

        drained, spared = await self._log.submit(decide)
        for rank in drained:
            self._died_at.pop(rank, None)
            self._spared_at.pop(rank, None)
        if news := spared - self.spared:
            mend = "Drain it yourself, or raise health.max-drained"
            name = self._log.state.name(news)
            _logger.error("the cap keeps %s in service: %s. %s", name, request.reason, mend)
        self._spared_at |= dict.fromkeys(spared, self._context.clock.monotonic())
        return SickDrained(request.ranks & self._log.state.drains.of_source(SICK))

    @stream(Suspect)
    async def suspect(self, request: Suspect) -> AsyncGenerator[None, None]:
        is_held = request.rank in self.suspects or self._room(self._log.state) > len(self.suspects)
        self._suspects[request.rank] += is_held
        try:
            self._on_change()
            yield None
            await asyncio.Future()
        finally:
            self._suspects -= Counter({request.rank: int(is_held)})
            self._on_change()

    def _room(self, state: State) -> int:
        return verdicts.room(self._context.config.site.sickness.limits.cap, state)

    def _count(self, before: State, records: list[Record]) -> None:
        for record in records:
            match record.event:
                case events.Offline(ranks, cause) if cause != _PLANNED:
                    # Whoever has drained a node, or removed it, may well switch it off.
                    self._on_deaths((ranks & before.ranks) - before.drains.ranks - before.excluded)
                case events.Drain(ranks, source=source, cause=cause) if source in (HEALTH, SICK):
                    fresh = ranks - before.drains.of_source(source)
                    self.self_drains[cause or "check"] += len(fresh)

    def _on_deaths(self, ranks: IdSet) -> None:
        self.deaths += len(ranks)
        policy, now = self._context.config.site.sickness, self._context.clock.monotonic()
        if not policy.max_deaths:
            return
        for rank in ranks:
            times = [*self._died_at.get(rank, ()), now][-policy.max_deaths :]
            self._died_at[rank] = [time for time in times if now - time <= policy.death_window_s]
        if sick := IdSet(rank for rank in ranks if len(self._died_at[rank]) == policy.max_deaths):
            window = format_duration(policy.death_window_s)
            reason = f"went offline unplanned {policy.max_deaths} times within {window}"
            self._context.spawn(self._drain_unless_disk_fails(DrainSick(sick, reason, "deaths")))

    async def _drain_unless_disk_fails(self, request: DrainSick) -> None:
        with contextlib.suppress(OSError):  # Then the node's next death drains it.
            await self.drain(request)
