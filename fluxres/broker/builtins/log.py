"""The broker's log: as JSON for `fluxres dmesg`, and as lines of RFC 5424 for Flux's tools."""

import datetime
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fluxres.broker.logbuffer import MAX_ENTRY_CHARS, LogBuffer
from fluxres.broker.module import Context, Request, rpc, stream
from fluxres.messages.broker import ClearLog, Dmesg, LogEntry, Syslog
from fluxres.model.errors import InputError, inert
from fluxres.wire.message import Json

# By syslog's number for each. Flux makes a line's priority of 8 times that, plus the facility.
_LEVELS = ("emergency", "alert", "critical", "error", "warning", "notice", "info", "debug")
_FACILITY = 0
_LINE = re.compile(r"<([0-9]{1,2})>\S+ \S+ \S+ (\S+) \S+ \S+ \S+ (.*)", re.DOTALL)


class Log:
    def __init__(self, context: Context, logs: LogBuffer) -> None:
        self._rank, self._clock, self._logs = context.rank, context.clock, logs

    @stream(Dmesg)
    async def entries(self, ask: Dmesg) -> AsyncGenerator[Json, None]:
        logs = self._logs
        sent = logs.count if ask.nobacklog else 0
        while True:
            entries, sent = logs.since(sent), logs.count
            for entry in entries:
                yield entry
            if not ask.follow:
                return
            while logs.count == sent:
                await logs.changed.wait()

    @stream(Syslog)
    async def lines(self, ask: Syslog) -> AsyncGenerator[bytes, None]:
        async with aclosing(self.entries(Dmesg(ask.follow, ask.nobacklog))) as entries:
            async for entry in entries:
                for line in entry["message"].split("\n"):
                    yield f"{_header(entry)} {inert(line)}\0".encode(errors="backslashreplace")

    @rpc(ClearLog)
    def clear(self, _: ClearLog) -> None:
        self._logs.clear()

    @rpc(LogEntry)
    def append_entry(self, entry: LogEntry) -> None:
        self._logs.append(
            {
                "timestamp": max(0, min(entry.timestamp, self._clock.time())),
                "rank": entry.rank,
                "level": entry.level[:MAX_ENTRY_CHARS],
                "name": entry.name[:MAX_ENTRY_CHARS],
                "message": entry.message[:MAX_ENTRY_CHARS],
            }
        )

    @rpc("log.append")
    def append_line(self, request: Request) -> None:
        """Add a line of `flux logger`, or of a Flux scheduler. The debug level is dropped."""
        text = (request.message.payload or b"").removesuffix(b"\0").decode(errors="replace")
        if not (line := _LINE.fullmatch(text)):
            raise InputError("log.append takes a line of RFC 5424")
        level, now = _LEVELS[int(line[1]) // 8 % 8], self._clock.time()
        if level != "debug":
            self.append_entry(LogEntry(now, self._rank, level, line[2], line[3]))


def _header(entry: Json) -> str:
    severity = _LEVELS.index(entry["level"] if entry["level"] in _LEVELS else "info")
    when = datetime.datetime.fromtimestamp(entry["timestamp"], datetime.UTC)
    name = re.sub("[^!-~]", "_", entry["name"][:48]) or "-"
    return f"<{8 * severity + _FACILITY}>1 {when:%FT%T.%fZ} {entry['rank']} {name} - - -"
