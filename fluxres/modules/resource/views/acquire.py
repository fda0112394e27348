"""`resource.acquire` (RFC 28): a view of discover and monitor, for Flux's own schedulers."""

import asyncio
import errno
from collections.abc import AsyncGenerator

from fluxres.model.nodes import name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.values.state import State
from fluxres.modules.resource.views import bulk, formats
from fluxres.wire.message import Json


async def follow(reslog: Reslog, muted: asyncio.Event) -> AsyncGenerator[Json | bytes, None]:
    sent = reslog.state
    held, up = _schedulable(sent), sent.up
    yield bulk.Response({"up": str(up)}, "resources", await _encode(sent, held)).encode()
    while True:
        while reslog.state.seq == sent.seq:
            await reslog.changed.wait()
        state, before = reslog.state, held.ranks
        if state.inventory_seq != sent.inventory_seq:
            if news := _schedulable(state).differences_from(held):
                text = (
                    f"RFC 28 cannot tell of the new resources of {name_ranks(news)}: acquire again"
                )
                raise OSError(errno.ESTALE, text)
            held = _schedulable(state)
        shrink = before - held.ranks
        change = {"up": state.up - up, "down": (up - state.up) | shrink, "shrink": shrink}
        sent, up = state, state.up
        if any(change.values()) and not muted.is_set():
            yield {key: str(ranks) for key, ranks in change.items() if ranks}


def _schedulable(state: State) -> ResourceSet:
    return state.resources.select(state.resources.ranks - state.excluded)


async def _encode(state: State, resources: ResourceSet) -> bytes:
    """R, with the graph under `scheduling`, where Fluxion looks for it."""
    if state.roster.graph is None:
        return formats.encode(encode_r(resources))
    from fluxres.model.graph import write_jgf

    plain = resources._replace(scheduling=None)
    body = bytearray(formats.encode(encode_r(plain))[:-1] + b',"scheduling":')
    for chunk in write_jgf(plain, state.roster.graph):
        body += chunk.encode()
        await asyncio.sleep(0)
    return bytes(body + b"}")
