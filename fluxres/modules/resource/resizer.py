"""The part of the `Leader` for the requests that change which targets there are."""

import asyncio
import contextlib
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial

from fluxres.broker.impact import DRAIN_OR_FORCE, refusal, starts_paused
from fluxres.broker.module import Request, rpc
from fluxres.config.reread import reread
from fluxres.config.sched import DEFAULT_SCHEDULER
from fluxres.model.errors import InputError, brief, describe, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.impact import Change, Impact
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
        self._one_change = asyncio.Lock()  # Held from a change's rehearsal until its commit.
        # A restart may have kept older rank numbers than the config gives.
        self.site = self.site._replace(excluded=self._reslog.state.excluded)
        self.broker.settings = self.broker.settings._replace(site=self.site)

    async def stop(self) -> None:
        if self.broker.ends_instance and self.broker.overlay.endpoints.is_system_instance:
            with contextlib.suppress(OSError):  # Then the next start is only more careful.
                await self._reslog.submit(resizing.note_shutdown)
        await super().stop()

    @rpc("remove")
    async def remove(self, request: Request) -> Json:
        order = self._order(request, self._targets(request))
        force = request.get("force", bool, False)

        def decide(draft: Draft) -> Json:
            return {"seq": resizing.remove(draft, order)}

        async def remove_and_dismiss() -> Json:
            reply = await self._change(decide, "the request", force=force)
            for rank in (order.ranks & self.broker.overlay.members.online) - IdSet([0]):
                self.spawn(self._dismiss(rank))
            return reply

        if request.get("dry_run", bool, False):
            reply = await self._change(decide, "the request", force=True, dry_run=True)
            return reply | self._rehearse(decide, order.ranks)
        return await self._in_turn(remove_and_dismiss)

    @rpc("restore")
    async def restore(self, request: Request) -> Json:
        if self.site.limit:
            raise InputError("a nested instance has its parent's allocation: it cannot grow")
        targets, order = request.get("targets", str), self._order(request)
        command = partial(resizing.restore, targets=targets, order=order, hold=self._lookout.hold)
        if request.get("dry_run", bool, False):
            return self._rehearse(command)
        return await self._in_turn(lambda: self._resize(command))

    async def _dismiss(self, rank: int) -> None:
        with contextlib.suppress(OSError):
            await self.caller.rpc("broker.leave", rank=rank)

    @rpc("reload")
    async def reload(self, request: Request) -> Json:
        if self.site.limit:
            raise InputError("a nested instance has its parent's allocation: it cannot be reloaded")
        force, dry_run = request.get("force", bool, False), request.get("dry_run", bool, False)
        if "path" in request.payload:
            flags = {
                "--xml": request.get("xml", bool, False),
                "--force": force,
                "--dry-run": dry_run,
            }
            return await self._reload_path(request.get("path", str), [f for f in flags if flags[f]])
        resources, graph = decode_r(request.get("R", dict)), None
        if packed := request.get("graph", dict, None):
            from fluxres.model.graph import Graph

            graph = Graph.from_json(packed)
        origin = brief(request.get("origin", str, "") or "R", 400)
        command = partial(
            resizing.reload,
            resources=resources,
            graph=graph,
            origin=origin,
            hold=self._lookout.hold,
            force=force,
        )
        shrink = request.get("shrink", bool, False)
        return await self._in_turn(
            lambda: self._change(command, "the reload", force=force, shrink=shrink, dry_run=dry_run)
        )

    async def _reload_path(self, path: str, flags: list[str]) -> Json:
        """Flux's form. Our own command reads the file, so a large one does not stall rank 0.

        Stock Flux has no --shrink, and its reload drops idle hosts unasked.
        """
        if "\0" in path or not os.path.isabs(path):
            raise InputError(f"the path must be absolute, and {quote(path)} is not")
        words = ["resource", "reload", "--json", "--shrink", *flags, path]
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
        return self._in_turn(lambda: self._reconfigure(userid, force=force, dry_run=dry_run))

    async def _reconfigure(self, userid: int, *, force: bool, dry_run: bool) -> Json:
        old = self.site
        new, keys = await asyncio.to_thread(reread, old)
        command = partial(
            reconfigure,
            old=old,
            new=new,
            keys=keys,
            userid=userid,
            hold=self._lookout.hold,
            force=force,
        )

        def adopt_config() -> None:
            self.site = old.following(new, self._reslog.state.excluded)
            self.broker.settings = self.broker.settings._replace(site=self.site)
            self._lookout.on_roster()
            self.broker.reconfigured.notify()

        scheduler = {"name": new.sched or DEFAULT_SCHEDULER} if new.sched != old.sched else None
        if scheduler:
            await self.caller.rpc("job-manager.sched-use", scheduler | {"dry_run": True})
        reply = await self._change(
            command, "the reload", force=force, dry_run=dry_run, on_commit=adopt_config
        )
        if scheduler and not dry_run:
            try:
                await self.caller.rpc("job-manager.sched-use", scheduler)
            except OSError as error:  # All else is applied, so this is no refusal.
                reply["warnings"] = [*reply["warnings"], f"sched.name: {describe(error)}"]
        return reply

    async def _in_turn(self, change: Callable[[], Awaitable[Json]]) -> Json:
        """Make one change at a time. A change runs to its end even if its caller hangs up."""

        async def run() -> Json:
            async with self._one_change:
                return await change()

        return await asyncio.shield(run())

    async def _change(
        self,
        command: Command,
        action: str,
        *,
        force: bool,
        shrink: bool = True,
        dry_run: bool = False,
        on_commit: Callable[[], None] | None = None,
    ) -> Json:
        """Commit a command that may take resources away. `action` names it in a refusal.

        Unless it is forced, it is refused if it harms jobs or, without `shrink`, removes hosts.
        """
        before = self._reslog.state
        reply = command(draft := Draft(before, time.time()))
        change, impact = resizing.change_for_jobs(before, draft.state), Impact()
        async with contextlib.AsyncExitStack() as pause:
            if change != Change():
                impact = await pause.enter_async_context(
                    starts_paused(self.context, change, force=force)
                )
            effects = impact.effects()
            if not force and (effects or (change.lost and not shrink)):
                hosts = brief(before.nodes.hosts_of(change.lost), 200)
                removal = [f"remove {hosts}"] if change.lost else []
                raise refusal(action, removal + effects, _mend_for(impact))
            if not dry_run:
                reply = await self._reslog.submit(command)
                (on_commit or self._lookout.on_roster)()
        return reply | {"impact": impact._asdict()}

    @rpc("join")
    async def join(self, request: Request) -> Json:
        if self.site.simulate or self.site.limit:
            raise InputError("a simulated or nested instance cannot grow")
        host, named = request.get("host", str), request.get("named", bool, True)
        wished = request.get("rank", int, None)
        if list(Hostlist.parse(host)) != [host]:
            raise InputError(f"{quote(host)} is not one host's name")

        if not request.get("force", bool, False):
            draft = Draft(self._reslog.state, time.time())
            await self._spare_jobs(
                resizing.join(draft, host, wished, named=named, promised=self._promised)
            )

        def decide(draft: Draft) -> Json:
            rank = resizing.join(draft, host, wished, named=named, promised=self._promised)
            self._promised |= IdSet([rank])
            asyncio.get_running_loop().call_later(_PROMISE_S, self._forget_promise, rank)
            return {"rank": rank}

        place, overlay = await self._resize(decide), self.broker.overlay
        more = {
            "lasting": overlay.endpoints.is_system_instance,
            "level": self.broker.settings.level,
        }
        return place | more | {"hostlist": str(overlay.hosts)}

    async def _spare_jobs(self, rank: int) -> None:
        """A new broker replaces a silent one, which may only be paused while its jobs run on."""
        if rank in self._reslog.state.online:
            async with starts_paused(
                self.context, Change(lost=IdSet([rank])), force=False
            ) as impact:
                if effects := impact.effects():
                    action = f"replacing the broker of {self._reslog.state.nodes.host_of(rank)}"
                    raise refusal(action, effects, "If that broker is dead, use --force")

    def _forget_promise(self, rank: int) -> None:
        self._promised -= IdSet([rank])

    async def _resize(self, command: Command) -> Json:
        async def to_its_end() -> Json:
            reply = await self._reslog.submit(command)
            self._lookout.on_roster()
            return reply

        return await asyncio.shield(to_its_end())


def _mend_for(impact: Impact) -> str:
    if impact.ended or impact.shrunk:
        return DRAIN_OR_FORCE
    if impact.stranded:
        return "Use --force to go on"
    return "Add the missing hosts to the file, or use --shrink to remove them"
