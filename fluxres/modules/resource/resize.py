"""The requests that change which nodes there are. None of them harms a job unless it is forced."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from fluxres.broker.impact import DRAIN_OR_FORCE, refusal, starts_paused
from fluxres.broker.module import Context, Request, rpc
from fluxres.config.reread import reread
from fluxres.config.sched import DEFAULT_SCHEDULER
from fluxres.messages import nesting
from fluxres.messages import resource as messages
from fluxres.messages.broker import Leave
from fluxres.messages.jobs import SchedUse
from fluxres.messages.resource import Resized
from fluxres.model.errors import InputError, brief, describe, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.impact import Change, Impact
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.modules.resource import inventory
from fluxres.modules.resource.availability import Availability
from fluxres.modules.resource.drain import Order
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.reload import reconfigure
from fluxres.modules.resource.state import resolve
from fluxres.process.run import run_command

T = TypeVar("T")

_PROMISE_S = 3.0


class ResizeRequests:
    def __init__(self, context: Context, log: Log, availability: Availability) -> None:
        self._context, self._config = context, context.config
        self._log, self._availability = log, availability
        self._one_change = asyncio.Lock()  # Held from a change's dry run until its commit.
        self._promised = EMPTY  # Ranks that were just given to nodes that are about to attach.

    @rpc(messages.Remove)
    async def remove(self, request: messages.Remove, sender: Request) -> Resized:
        ranks = resolve(self._log.state.present, request.targets)
        order = Order.of(request, sender.userid, ranks)

        def decide(draft: Draft) -> Resized:
            return Resized(inventory.remove(draft, order))

        answering = asyncio.current_task()

        async def remove_and_dismiss() -> Resized:
            reply = await self._change(decide, "the request", force=request.force)
            for rank in (ranks & self._context.tree.online) - IdSet([0]):
                self._context.spawn(self._dismiss(rank, answering))
            return reply

        if not request.dry_run:
            return await self._in_turn(remove_and_dismiss)
        reply = await self._change(decide, "the request", force=True, dry_run=True)
        reply.ranks, reply.nodelist = ranks, self._log.state.nodelist(ranks)
        return reply

    async def _dismiss(self, rank: int, answering: "asyncio.Task[object] | None") -> None:
        """The answer goes first, since its way may lead through this rank."""
        if answering:
            await asyncio.wait([answering])
        with contextlib.suppress(OSError):
            await self._context.client.call(Leave(), rank=rank)

    @rpc(messages.Restore)
    async def restore(self, request: messages.Restore, sender: Request) -> messages.Restored:
        if self._config.site.limit:
            raise InputError("a nested instance has its parent's allocation: use 'fluxres grow'")
        order, hold = Order.of(request, sender.userid), self._availability.hold
        command = partial(inventory.restore, hosts=request.targets, order=order, hold=hold)
        if request.dry_run:
            return command(self._log.draft())
        return await self._in_turn(lambda: self._commit(command))

    @rpc(messages.Reload)
    async def reload(self, request: messages.Reload) -> Resized | bytes:
        if self._config.site.limit:
            raise InputError("a nested instance has its parent's allocation: it cannot be reloaded")
        if request.path is not None:
            return await self._reload_path(request, request.path)
        resources, graph = decode_r(request.R), None
        if request.graph:
            from fluxres.model.graph import Graph

            graph = Graph.from_json(request.graph)
        what = resources, graph, brief(request.origin or "R", 400), self._availability.hold
        return await self._in_turn(
            lambda: self._change(
                lambda draft: inventory.reload(draft, *what, force=request.force),
                "the reload",
                force=request.force,
                shrink=request.shrink,
                dry_run=request.dry_run,
            )
        )

    async def _reload_path(self, request: messages.Reload, path: str) -> bytes:
        """Flux's form. Our own command reads the file, so a large one does not stall rank 0.

        Stock Flux has no --shrink, and its reload drops idle hosts unasked.
        """
        if "\0" in path or not os.path.isabs(path):
            raise InputError(f"the path must be absolute, and {quote(path)} is not")
        flags = {"--xml": request.xml, "--force": request.force, "--dry-run": request.dry_run}
        words = ["resource", "reload", "--json", "--shrink", *filter(flags.get, flags), path]
        outcome = await run_command(
            [sys.executable, "-P", "-m", "fluxres", *words],
            timeout_s=None,
            env={"FLUXRES_URI": self._context.uri},
            max_output_bytes=2**26,
        )
        if outcome.status:
            problem = outcome.stderr.decode(errors="replace")
            raise InputError(problem.strip().removeprefix("fluxres: "))
        return outcome.stdout.strip() + b"\0"

    @rpc(messages.Reconfigure)
    def reconfigure(self, request: messages.Reconfigure, sender: Request) -> Awaitable[Resized]:
        userid = sender.userid if request.userid is None else request.userid
        return self._in_turn(partial(self._reconfigure, userid, request.force, request.dry_run))

    async def _reconfigure(self, userid: int, force: bool, dry_run: bool) -> Resized:
        old, client = self._config.site, self._context.client
        new, keys = await asyncio.to_thread(reread, old)
        what = old, new, keys, userid, self._availability.hold
        scheduler = (new.sched or DEFAULT_SCHEDULER) if new.sched != old.sched else ""
        if scheduler:
            await client.call(SchedUse(scheduler, dry_run=True))
        reply = await self._change(
            lambda draft: reconfigure(draft, *what, force=force),
            "the reload",
            force=force,
            dry_run=dry_run,
            on_commit=lambda: self._config.replace(old.following(new, self._log.state.excluded)),
        )
        if scheduler and not dry_run:
            try:
                await client.call(SchedUse(scheduler))
            except OSError as error:  # All else is applied, so this is no refusal.
                reply.warnings = [*new.warnings, f"sched.name: {describe(error)}"]
        return reply

    async def _in_turn(self, change: Callable[[], Awaitable[T]]) -> T:
        """Make one change at a time. A change runs to its end even if its caller hangs up."""

        async def run() -> T:
            async with self._one_change:
                return await change()

        return await asyncio.shield(run())

    async def _change(
        self,
        command: Callable[[Draft], Resized],
        action: str,
        *,
        force: bool,
        shrink: bool = True,
        dry_run: bool = False,
        on_commit: Callable[[], None] = lambda: None,
    ) -> Resized:
        """Commit a command that may take resources away. `action` names it in a refusal.

        Unless it is forced, it is refused if it harms jobs or, without `shrink`, removes hosts.
        """
        reply = command(draft := self._log.draft())
        change, impact = inventory.change_for_jobs(draft.base, draft.state), Impact()
        async with contextlib.AsyncExitStack() as pause:
            if change != Change():
                impact = await pause.enter_async_context(
                    starts_paused(self._context, change, force=force)
                )
            effects = impact.effects()
            if not force and (effects or (change.lost and not shrink)):
                hosts = brief(draft.base.nodelist(change.lost), 200)
                removal = [f"remove {hosts}"] if change.lost else []
                raise refusal(action, removal + effects, _mend_for(impact))
            if not dry_run:
                reply = await self._commit(command)
                on_commit()
        reply.impact = impact._asdict()
        return reply

    async def _commit(self, command: Callable[[Draft], T]) -> T:
        reply = await self._log.submit(command)
        self._availability.on_inventory()
        return reply

    @rpc(nesting.Extend)
    async def extend(self, request: nesting.Extend) -> nesting.Resized:
        if not self._config.site.limit:
            raise InputError("only a nested instance has an allocation to extend")
        more = decode_r(request.R) if request.R else ResourceSet()
        what = more, request.expiration, self._availability.hold
        ranks = await self._in_turn(lambda: self._commit(lambda d: inventory.extend(d, *what)))
        return nesting.Resized(ranks, more.hosts)

    @rpc(messages.Join)
    async def join(self, request: messages.Join) -> messages.Joined:
        site, tree, host = self._config.site, self._context.tree, request.host
        if site.simulate or site.limit:
            raise InputError("a simulated or nested instance cannot grow")
        if list(Hostlist.parse(host)) != [host]:
            raise InputError(f"{quote(host)} is not one host's name")
        join = partial(inventory.join, host=host, rank=request.rank, named=request.named)
        if not request.force:
            await self._spare_jobs(join(self._log.draft(), promised=self._promised))
        given = EMPTY  # By an earlier run of the command, whose draft was void.

        def decide(draft: Draft) -> int:
            nonlocal given
            rank = join(draft, promised=self._promised - given)
            self._promised |= (given := IdSet([rank]))
            asyncio.get_running_loop().call_later(_PROMISE_S, self._forget_promise, given)
            return rank

        rank = await asyncio.shield(self._commit(decide))
        level = self._config.settings.level
        return messages.Joined(rank, tree.is_system_instance, level, tree.hosts)

    async def _spare_jobs(self, rank: int) -> None:
        """A new broker replaces a silent one, which may only be paused while its jobs run on."""
        if rank in self._log.state.online:
            change = Change(lost=IdSet([rank]))
            async with starts_paused(self._context, change, force=False) as impact:
                if effects := impact.effects():
                    action = f"replacing the broker of {self._log.state.nodes.host_of(rank)}"
                    raise refusal(action, effects, "If that broker is dead, use --force")

    def _forget_promise(self, ranks: IdSet) -> None:
        self._promised -= ranks


def _mend_for(impact: Impact) -> str:
    if impact.ended or impact.shrunk:
        return DRAIN_OR_FORCE
    if impact.stranded:
        return "Use --force to go on"
    return "Add the missing hosts to the file, or use --shrink to remove them"
