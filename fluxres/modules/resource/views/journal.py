"""`resource.journal` (RFC 44). A reader is only a place in the log, so a slow one costs nothing."""

from collections.abc import AsyncGenerator, Iterator

from fluxres.modules.resource.reslog import Reslog
from fluxres.store.database import Record
from fluxres.wire.message import Json


async def follow(reslog: Reslog, since: int | None) -> AsyncGenerator[Json, None]:
    if since and not await reslog.has(since):
        since = None
    place, history_end = since or 0, reslog.state.seq
    first: Json = {"epoch": reslog.epoch, "snapshot": since is None}
    in_history = True
    while True:
        if in_history and place >= history_end:
            yield {"events": []} | first
            first, in_history = {}, False
        while reslog.state.seq <= place:
            await reslog.changed.wait()
        records = await reslog.read(place)
        place = records[-1].seq
        if records[0].event.name == "truncate":  # Retention has dropped what the reader lacked.
            first = {"epoch": reslog.epoch, "snapshot": True}
        for response in _responses(records):
            yield response | first
            first = {}


def _responses(records: list[Record]) -> Iterator[Json]:
    """`resource-define` travels alone, with the R that it defined."""
    events: list[Json] = []
    for _, event, r in records:
        if r is None:
            events.append(event.to_json())
            continue
        if events:
            yield {"events": events}
        events = []
        yield {"events": [event.to_json()], "R": r}
    if events:
        yield {"events": events}
