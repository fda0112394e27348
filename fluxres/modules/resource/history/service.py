"""The part of the `Leader` for questions about the past, and retention."""

import asyncio
import contextlib
import errno
import json
import math
import os
import sys
import time
from typing import Any

from fluxres.broker.module import Request, rpc
from fluxres.model.duration import parse_typed_duration
from fluxres.model.errors import InputError, brief, describe
from fluxres.model.eventlog import Event
from fluxres.model.timestamp import format_time
from fluxres.modules.resource.history import alive
from fluxres.modules.resource.keeper import Keeper
from fluxres.modules.resource.views import guests
from fluxres.process.run import run_command
from fluxres.store.database import Record

DEFAULT_ROWS, MAX_ROWS = 1000, 100_000
MAX_WORKERS = 4

_MAX_ANSWER_BYTES = 64 * 2**20
_LATEST = 2.0**37  # In the year 6325.
_WORKER_S = 3600.0
_ALIVE_S = 1800.0  # Twice this is the longest that the eventlog is silent.
_CLOCK_SKEW_S = 60.0  # Between rank 0 and the node on which "now" was typed.
_FEED_PAUSE_S = 2.0
_FEED_FROM_BYTES = 2**18  # A smaller store is indexed in a moment, when it is asked about.


class Historian(Keeper):
    open_to_guests: tuple[str, ...] = ("history", "status-at", "report")

    async def start(self) -> None:
        await super().start()
        self._workers = asyncio.Semaphore(MAX_WORKERS)
        self._chores = [self.spawn(chore()) for chore in (self._feed, self._retain, self._attest)]
        self._chores.append(self.spawn(alive.keep_signing(self.broker.settings.statedir)))

    async def stop(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.wait(self._chores)
        await super().stop()
        alive.sign_off(self.broker.settings.statedir)

    @rpc("history")
    async def history(self, request: Request) -> bytes:
        targets, limit = request.get("targets", str), _count(request, "limit")
        answer = await self._consult("history", targets=targets, limit=limit, **_window(request))
        return guests.readable(request, answer)

    @rpc("status-at")
    async def status_at(self, request: Request) -> bytes:
        if (moment := min(request.get("time", float), _LATEST)) > time.time() + _CLOCK_SKEW_S:
            raise InputError(f"{format_time(moment)} has not come yet: name a time in the past")
        return guests.readable(request, await self._consult("status-at", time=moment))

    @rpc("report")
    async def report(self, request: Request) -> bytes:
        top = _count(request, "top")
        answer = await self._consult("report", now=time.time(), top=top, **_window(request))
        return guests.readable(request, answer)

    async def _consult(self, question: str, **details: Any) -> bytes:
        await self.sync()
        worker = [sys.executable, "-P", "-m", f"{__package__}.worker", self._store.path, question]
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

    async def _feed(self) -> None:
        """Keep the index close behind a large store, so that a question finds little to add."""
        while True:
            fed = self._reslog.checkpointed
            with contextlib.suppress(OSError):  # Whoever asks a question is told.
                if os.path.getsize(self._store.path) >= _FEED_FROM_BYTES:
                    await asyncio.sleep(_FEED_PAUSE_S)
                    fed = self._reslog.checkpointed
                    await self._consult("update")
            if fed == self._reslog.checkpointed:
                await self._reslog.on_checkpoint.wait()

    async def _retain(self) -> None:
        while True:
            site = self.broker.settings.site
            keep_s = parse_typed_duration(site.config.get("resource", {}).get("history", "inf"))
            try:
                while math.isfinite(keep_s) and await self._drop_some(time.time() - keep_s):
                    if site is not self.broker.settings.site:
                        break
            except OSError as error:
                self.log.warning("old events are kept for now: %s", describe(error))
            pause_s = min(max(keep_s / 10, 5), 3600) if math.isfinite(keep_s) else None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    if site is self.broker.settings.site:
                        await self.broker.reconfigured.wait()

    async def _drop_some(self, horizon: float) -> bool:
        (first,) = await self._store.read(0, 1)
        if not any(r.event.timestamp <= horizon for r in await self._store.read(first.seq, 1)):
            return False
        cuts = json.loads((await self._consult("cuts", horizon=horizon))[:-1])["cuts"]
        for seq, event, kept in cuts:
            await self._reslog.truncate(Record(seq, Event(*event), kept))
        return bool(cuts)

    async def _attest(self) -> None:
        """A quiet run logs an event each hour, which dates its crash if the alive file is lost."""
        while True:
            seq = self._reslog.state.seq
            await asyncio.sleep(_ALIVE_S)
            if seq == self._reslog.state.seq:
                with contextlib.suppress(OSError):
                    await self._reslog.submit(lambda draft: {"seq": draft.log("alive")})


def _window(request: Request) -> dict[str, float]:
    since, until = request.get("since", float, 0.0), request.get("until", float, _LATEST)
    if since > until:
        raise InputError("since is later than until: swap them")
    return {"since": min(since, _LATEST), "until": min(until, _LATEST)}


def _count(request: Request, key: str) -> int:
    if not 1 <= (count := request.get(key, int, DEFAULT_ROWS)) <= MAX_ROWS:
        raise InputError(f"{key} must be from 1 to {MAX_ROWS}, and {brief(count)} is not")
    return count
