"""Questions about the past, and the retention of events."""

import asyncio
import contextlib
import errno
import json
import logging
import math
import os
import sys
from typing import Any

from fluxres.broker.clock import Clock
from fluxres.broker.context import Config
from fluxres.broker.module import Request, rpc
from fluxres.messages import resource as messages
from fluxres.messages.resource import LATEST
from fluxres.model.duration import parse_typed_duration
from fluxres.model.errors import InputError, brief, describe
from fluxres.model.timestamp import format_time
from fluxres.modules.resource import events, guests
from fluxres.modules.resource.eventlog import DEFINITION, Log
from fluxres.modules.resource.groups import Groups
from fluxres.process.run import run_command
from fluxres.store.events import Codec

MAX_WORKERS = 4

_MAX_ANSWER_BYTES = 64 * 2**20
_WORKER_S = 3600.0
_ALIVE_S = 1800.0  # Twice this is the longest that the eventlog is silent.
_CLOCK_SKEW_S = 60.0  # Between rank 0 and the node on which "now" was typed.
_FEED_PAUSE_S = 2.0
_FEED_FROM_BYTES = 2**18  # A smaller store is indexed in a moment, when it is asked about.


_logger = logging.getLogger("resource")


class History:
    def __init__(self, log: Log, groups: Groups, config: Config, clock: Clock) -> None:
        self._log, self._config, self._clock = log, config, clock
        self._groups, self._workers = groups, asyncio.Semaphore(MAX_WORKERS)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for chore in (self._feed_index(), self._retain(), post_alive(self._log)):
                group.create_task(chore)

    @rpc(messages.History, guests=True)
    async def history(self, request: messages.History, sender: Request) -> bytes:
        details = {"targets": request.targets, "limit": request.limit, **_window(request)}
        return guests.readable(sender, await self._consult("history", **details))

    @rpc(messages.StatusAt, guests=True)
    async def status_at(self, request: messages.StatusAt, sender: Request) -> bytes:
        if (moment := min(request.time, LATEST)) > self._clock.time() + _CLOCK_SKEW_S:
            raise InputError(f"{format_time(moment)} has not come yet: name a time in the past")
        return guests.readable(sender, await self._consult("status-at", time=moment))

    @rpc(messages.Report, guests=True)
    async def report(self, request: messages.Report, sender: Request) -> bytes:
        details: dict[str, Any] = {
            "now": self._clock.time(),
            "top": request.top,
            **_window(request),
        }
        details["targets"] = request.targets
        if request.by:
            details["groups"] = {g.name: str(g.ranks) for g in self._groups.of_type(request.by)}
        return guests.readable(sender, await self._consult("report", **details))

    async def _consult(self, question: str, **details: Any) -> bytes:
        await self._log.submit(lambda draft: None)  # The worker reads only what is stored.
        worker = [sys.executable, "-P", "-m", f"{__package__}.worker", self._log.path, question]
        async with self._workers:
            outcome = await run_command(
                worker,
                timeout_s=_WORKER_S,
                stdin=json.dumps(details).encode(),
                max_output_bytes=_MAX_ANSWER_BYTES,
            )
        if outcome.truncated:
            text = f"the answer has over {_MAX_ANSWER_BYTES >> 20} MiB: ask for fewer rows"
            raise OSError(errno.EMSGSIZE, text)
        if outcome.status == 2:
            raise OSError(*json.loads(outcome.stdout))
        if outcome.status != 0:
            last_words = outcome.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(errno.EIO, f"history's worker {outcome.ending}: {brief(last_words, 400)}")
        return outcome.stdout + b"\0"

    async def _feed_index(self) -> None:
        """Keep the index close behind a large store, so that a question finds little to add."""
        while True:
            fed = self._log.checkpoint_seq
            with contextlib.suppress(OSError):  # Whoever asks a question is told.
                if os.path.getsize(self._log.path) >= _FEED_FROM_BYTES:
                    await asyncio.sleep(_FEED_PAUSE_S)
                    fed = self._log.checkpoint_seq
                    await self._consult("update")
            while fed == self._log.checkpoint_seq:
                await self._log.changed()

    async def _retain(self) -> None:
        while True:
            site = self._config.site
            keep_s = parse_typed_duration(site.config.get("resource", {}).get("history", "inf"))
            try:
                while math.isfinite(keep_s) and await self._drop_some(self._clock.time() - keep_s):
                    if site is not self._config.site:
                        break
            except OSError as error:
                _logger.warning("old events are kept for now: %s", describe(error))
            pause_s = min(max(keep_s / 10, 5), 3600) if math.isfinite(keep_s) else None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    if site is self._config.site:
                        await self._config.reloaded.wait()

    async def _drop_some(self, horizon: float) -> bool:
        first = (await self._log.read(0))[0]
        if not any(one.timestamp <= horizon for one in (await self._log.read(first.seq))[:1]):
            return False
        cuts = json.loads((await self._consult("cuts", horizon=horizon))[:-1])["cuts"]
        for record in (Codec(DEFINITION.events).decode(tuple(row)) for row in cuts):
            await self._log.truncate(record.seq, record)
        return bool(cuts)


async def post_alive(log: Log, period_s: float = _ALIVE_S) -> None:
    """A quiet run posts an event each hour, which dates its crash if the alive file is lost."""
    while True:
        seq = log.seq
        await asyncio.sleep(period_s)
        if seq == log.seq:
            with contextlib.suppress(OSError):
                await log.submit(lambda draft: draft.post(events.Alive()))


def _window(request: messages.History | messages.Report) -> dict[str, float]:
    return {"since": min(request.since, LATEST), "until": min(request.until, LATEST)}
