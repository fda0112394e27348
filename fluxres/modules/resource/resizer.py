"""The part of the `Leader` for the requests that change which targets there are."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Awaitable
from functools import partial

from fluxres.broker.module import Request, rpc
from fluxres.config.reread import reread
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.rformat import decode_r
from fluxres.modules.resource.commands import resizing
from fluxres.modules.resource.commands.reconfiguring import reconfigure
from fluxres.modules.resource.keeper import Keeper
from fluxres.modules.resource.reslog import Command
from fluxres.modules.resource.values.state import Draft
from fluxres.wire.message import Json

_PROMISE_S = 3.0


class Resizer(Keeper):
    _promised = EMPTY  # Ranks that were just given to nodes that are about to attach.

    async def start(self) -> None:
        await super().start()
        self._reconfiguring = asyncio.Lock()

    @rpc("remove")
    async def remove(self, request: Request) -> Json:
        order = self._order(request, self._targets(request))

        def decide(draft: Draft) -> Json:
            return {"seq": resizing.remove(draft, order)}

        if request.get("dry_run", bool, False):
            return self._rehearse(decide, order.ranks)
        reply = await self._resize(decide)
        for rank in (order.ranks & self.broker.overlay.members.online) - IdSet([0]):
            self.spawn(self._dismiss(rank))
        return reply

    async def _dismiss(self, rank: int) -> None:
        with contextlib.suppress(OSError):
            await self.caller.rpc("broker.leave", rank=rank)

    @rpc("reload")
    async def reload(self, request: Request) -> Json:
        if self.site.limit:
            raise InputError("a nested instance has its parent's allocation: it cannot be reloaded")
        force = request.get("force", bool, False)
        if "path" in request.payload:
            return await self._reload_path(
                request.get("path", str), request.get("xml", bool, False), force
            )
        resources, graph = decode_r(request.get("R", dict)), None
        if packed := request.get("graph", dict, None):
            from fluxres.model.graph import Graph

            graph = Graph.from_json(packed)
        origin = brief(request.get("origin", str, "") or "R", 400)
        return await self._resize(
            lambda draft: {"seq": resizing.reload(draft, resources, graph, origin, force=force)}
        )

    async def _reload_path(self, path: str, is_xml: bool, force: bool) -> Json:
        """Flux's form. Our own command reads the file, so a large one does not stall rank 0."""
        if "\0" in path or not os.path.isabs(path):
            raise InputError(f"the path must be absolute, and {quote(path)} is not")
        words = ["resource", "reload", "--json", *["--xml"] * is_xml, *["--force"] * force, path]
        reader = await asyncio.create_subprocess_exec(
            *[sys.executable, "-P", "-m", "fluxres", *words],
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=os.environ | {"FLUXRES_URI": self.broker.settings.uri(0)},
        )
        out, problem = await reader.communicate()
        if reader.returncode:
            raise InputError(problem.decode(errors="replace").strip().removeprefix("fluxres: "))
        return dict(json.loads(out))

    @rpc("reconfigure")
    def reconfigure(self, request: Request) -> Awaitable[Json]:
        force, dry_run = request.get("force", bool, False), request.get("dry_run", bool, False)
        userid = request.get("userid", int, request.userid)  # `config.reload` asks for its sender.
        return asyncio.shield(self._reconfigure(userid, force=force, dry_run=dry_run))

    async def _reconfigure(self, userid: int, *, force: bool, dry_run: bool) -> Json:
        async with self._reconfiguring:
            old = self.site
            new, keys = await asyncio.to_thread(reread, old)
            busy = None if force else (await self._allocated()).ranks
            command = partial(
                reconfigure,
                old=old,
                new=new,
                keys=keys,
                busy=busy,
                userid=userid,
                hold=self._lookout.hold,
            )
            if dry_run:
                return self._rehearse(command)
            reply = await self._reslog.submit(command)
            self.site = old.following(new, self._reslog.state.excluded)
            self.broker.settings = self.broker.settings._replace(site=self.site)
            self._lookout.on_roster()
            self.broker.reconfigured.notify()
            return reply

    @rpc("join")
    async def join(self, request: Request) -> Json:
        if self.site.simulate or self.site.limit:
            raise InputError("a simulated or nested instance cannot grow")
        host, named = request.get("host", str), request.get("named", bool, True)
        wished = request.get("rank", int, None)
        if list(Hostlist.parse(host)) != [host]:
            raise InputError(f"{quote(host)} is not one host's name")

        def decide(draft: Draft) -> Json:
            rank = resizing.join(draft, host, wished, named=named, promised=self._promised)
            self._promised |= IdSet([rank])
            asyncio.get_running_loop().call_later(_PROMISE_S, self._forget_promise, rank)
            return {"rank": rank}

        place, overlay = await self._resize(decide), self.broker.overlay
        more = {"lasting": overlay.wiring.lasting, "level": self.broker.settings.level}
        return place | more | {"hostlist": str(overlay.hosts)}

    def _forget_promise(self, rank: int) -> None:
        self._promised -= IdSet([rank])

    async def _resize(self, command: Command) -> Json:
        async def to_its_end() -> Json:
            reply = await self._reslog.submit(command)
            self._lookout.on_roster()
            return reply

        return await asyncio.shield(to_its_end())
