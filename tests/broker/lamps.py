"""A module made of parts, with typed requests."""

import asyncio
import errno

from fluxres.broker.module import Module, rpc, stream
from fluxres.model.idset import IdSet
from fluxres.wire.errors import with_facts
from fluxres.wire.typed import Rpc, Seconds, Struct
from tests.broker.sample import WITH_SAMPLE


class Lit(Struct):
    ranks: IdSet
    note: str


class Switch(Rpc[Lit]):
    topic = "lamps.switch"
    ranks: IdSet
    note: str = ""
    seconds: Seconds = 0.0


class Relay(Switch):
    topic = "lamps.relay"


class Watch(Rpc[Lit]):
    topic = "lamps.watch"


class Fuse(Rpc[None]):
    topic = "fuse.blow"
    vital: bool


class Switches:
    def __init__(self, client):
        self._client, self._lit = client, Lit(IdSet(), "")

    @rpc(Switch)
    def switch(self, switch):
        if missing := switch.ranks - IdSet.below(10):
            raise with_facts(OSError(errno.ENOENT, "no such lamp"), ranks=missing)
        self._lit = Lit(switch.ranks, switch.note)
        return self._lit

    @rpc(Relay)
    async def relay(self, relay, request):
        assert request.is_owner
        return await self._client.call(Switch(relay.ranks))

    @stream(Watch, guests=True)
    async def watch(self, _):
        yield self._lit
        await asyncio.Future()


async def blow():
    raise RuntimeError("blown")


class Lamps(Module):
    async def start(self):
        self.context.serve(Switches(self.context.client))

    @rpc(Fuse)
    def fuse(self, fuse):
        self.spawn(blow(), vital=fuse.vital)


class Dud(Module):
    async def start(self):
        self.spawn(blow())
        await asyncio.Future()


def with_lamps(folder):
    """The environment of an instance that loads `Lamps` on rank 0."""
    (folder / "60-lamps.toml").write_text(
        '[[modules]]\nname = "lamps"\nclass = "tests.broker.lamps:Lamps"\nranks = "0"\n'
        '[[modules]]\nname = "dud"\nclass = "tests.broker.lamps:Dud"\nload = false\n'
    )
    return WITH_SAMPLE | {"FLUXRES_RC_PATH": str(folder)}
