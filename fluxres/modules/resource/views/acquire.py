"""`resource.acquire` (RFC 28): a view of discover and monitor, for Flux's own schedulers."""

import asyncio
import errno
from collections.abc import AsyncGenerator

from fluxres.messages.resource import Acquired
from fluxres.model.nodes import name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.modules.resource import bulk
from fluxres.modules.resource.eventlog import Log
from fluxres.modules.resource.state import State
from fluxres.modules.resource.views import formats
from fluxres.wire import typed


async def follow(log: Log, muted: asyncio.Event) -> AsyncGenerator[bytes, None]:
    sent = log.state
    held, up = _schedulable(sent), sent.up
    yield bulk.Response.of(Acquired(up), "resources", await _encode(sent, held)).encode()
    while True:
        while log.state.seq == sent.seq:
            await log.changed()
        state, before = log.state, held.ranks
        if state.inventory_seq != sent.inventory_seq:
            if news := _schedulable(state).differences_from(held):
                text = (
                    f"RFC 28 cannot tell of the new resources of {name_ranks(news)}: acquire again"
                )
                raise OSError(errno.ESTALE, text)
            held = _schedulable(state)
        shrink = before - held.ranks
        change = Acquired(state.up - up or None, (up - state.up) | shrink or None, shrink or None)
        sent, up = state, state.up
        if change != Acquired() and not muted.is_set():
            yield typed.encode(change)


def _schedulable(state: State) -> ResourceSet:
    return state.resources.select(state.resources.ranks - state.excluded)


async def _encode(state: State, resources: ResourceSet) -> bytes:
    """R, with the graph under `scheduling`, where Fluxion looks for it."""
    if state.inventory.graph is None:
        return formats.encode(encode_r(resources))
    from fluxres.model.graph import write_jgf

    plain = resources._replace(scheduling=None)
    body = bytearray(formats.encode(encode_r(plain))[:-1] + b',"scheduling":')
    for chunk in write_jgf(plain, state.inventory.graph):
        body += chunk.encode()
        await asyncio.sleep(0)
    return bytes(body + b"}")
