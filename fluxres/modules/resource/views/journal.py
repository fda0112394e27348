"""`resource.journal` (RFC 44). A reader is only a place in the log, so a slow one costs nothing."""

from collections.abc import AsyncGenerator, Iterator

from fluxres.messages.resource import Events
from fluxres.modules.resource import events, old_formats
from fluxres.modules.resource.eventlog import Log, entry_of
from fluxres.store.events import Record


async def follow(log: Log, since: int | None) -> AsyncGenerator[Events, None]:
    """A response with no events marks the end of the history."""
    if since and not await _can_resume(log, since):
        since = None
    place, history_end = since or 0, log.seq
    snapshot: bool | None = since is None  # The next response tells this, with the epoch.
    in_history = True
    while True:
        if in_history and place >= history_end:
            responses, in_history = iter([Events([])]), False
        else:
            while log.seq <= place:
                await log.changed()
            records = await log.read(place)
            place, responses = records[-1].seq, _responses(records)
            if isinstance(records[0].event, events.Truncate):  # What the reader lacked is dropped.
                snapshot = True
        for response in responses:
            if snapshot is not None:
                response.epoch, response.snapshot, snapshot = log.epoch, snapshot, None
            yield response


async def _can_resume(log: Log, seq: int) -> bool:
    """False if the reader got this event, and a crash lost it before it was stored."""
    found = (await log.read(seq - 1))[:1]
    return any(one.seq == seq or isinstance(one.event, events.Truncate) for one in found)


def _responses(records: list[Record]) -> Iterator[Events]:
    """`resource-define` travels alone, with the R that it defined."""
    entries = []
    for record in records:
        if (r := old_formats.attached_r(record)) is None:
            entries.append(entry_of(record))
            continue
        if entries:
            yield Events(entries)
        entries = []
        yield Events([entry_of(record)], r)
    if entries:
        yield Events(entries)
