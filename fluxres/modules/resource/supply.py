"""The supply of pools: their sizes, the items that providers lend, and the drains of items."""

import errno
from collections.abc import AsyncGenerator, Awaitable, Mapping, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from fluxres.broker.module import Request, rpc, stream
from fluxres.messages import resource as messages
from fluxres.messages.resource import Done
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.pools import MAX_SIZE, Supply, no_such_pool
from fluxres.modules.resource import eventlog, events
from fluxres.modules.resource.drain import Order
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.state import State
from fluxres.modules.resource.state.drains import combined
from fluxres.modules.resource.state.supplies import Supplies


class SupplyRequests:
    def __init__(self, log: Log) -> None:
        self._log = log

    @rpc(messages.Supply)
    def supply(self, request: messages.Supply, sender: Request) -> Awaitable[Done] | Done:
        def decide(draft: Draft) -> Done:
            if request.items is not None:
                set_lent(draft, request.pool, request.items)
            elif request.size is not None:
                set_size(draft, request.pool, request.size, sender.userid)
            else:
                raise OSError(errno.EPROTO, f"{request.topic}: the key 'size' is missing: add it")
            return Done(draft.state.seq)

        return eventlog.submit(self._log, decide, dry_run=request.dry_run)

    @rpc(messages.PoolDrain)
    def drain(self, request: messages.PoolDrain, sender: Request) -> Awaitable[Done] | Done:
        what = request.pool, request.items, Order.of(request, sender.userid)
        return eventlog.submit(
            self._log, lambda draft: Done(drain(draft, *what)), dry_run=request.dry_run
        )

    @rpc(messages.PoolUndrain)
    def undrain(self, request: messages.PoolUndrain, sender: Request) -> Awaitable[Done] | Done:
        what = request.pool, request.items, Order.of(request, sender.userid), request.only
        return eventlog.submit(
            self._log, lambda draft: Done(undrain(draft, *what)), dry_run=request.dry_run
        )

    @stream(messages.Pools, guests=True)
    async def pools(self, request: messages.Pools) -> AsyncGenerator[messages.PoolList, None]:
        """The supply alone. Unlike monitor, this starts no probe."""
        while True:
            sent = self._log.state
            yield messages.PoolList(sent.seq, sent.shown_pools)
            while self._log.state.supplies is sent.supplies:
                await self._log.changed()


def set_size(draft: Draft, pool: str, size: int, userid: int) -> None:
    supplies = draft.state.supplies
    configured = supplies.configured[name := _pool_named(draft.state, pool)]
    most = MAX_SIZE if configured.items is None or configured.provided else len(configured.items)
    if not 0 <= size <= most:
        why = "" if most == MAX_SIZE else f", as pool {name} has {most} items"
        raise InputError(f"the size {brief(size)} is out of range: use 0 to {most}{why}")
    sizes = {**supplies.sizes, name: (size, configured.size)}
    _adopt(draft, replace(supplies, sizes=sizes), userid)


def set_lent(draft: Draft, pool: str, items: Sequence[str]) -> None:
    supplies = draft.state.supplies
    if not supplies.configured[name := _pool_named(draft.state, pool)].provided:
        raise InputError(f"pool {name} has no provider: change its items in the config")
    _adopt(draft, replace(supplies, lent={**supplies.lent, name: tuple(dict.fromkeys(items))}))


def configure(draft: Draft, configured: Mapping[str, Supply]) -> None:
    """A size that an admin set holds until the configured one changes. It outlasts its pool."""
    old = draft.state.supplies
    sizes = {
        name: (size, overridden)
        for name, (size, overridden) in old.sizes.items()
        if name not in configured or configured[name].size == overridden
    }
    lent = {name: items for name, items in old.lent.items() if name in configured}
    _adopt(draft, Supplies(sizes, old.drains, configured, lent))


def _adopt(draft: Draft, new: Supplies, userid: int | None = None) -> None:
    """Post an event for each pool that differs. `new.sizes` reach the state by those events."""
    old = draft.state.supplies
    draft.state = replace(draft.state, supplies=replace(new, sizes=old.sizes))
    for name in old.pools | new.pools:
        supply, size = new.pools.get(name, Supply(0)), new.sizes.get(name)
        attachment = None if size == old.sizes.get(name) else {"overrides": size and size[1]}
        if attachment or supply[:2] != old.pools.get(name, ())[:2]:
            event = events.Supply(name, supply.size, supply.items, name not in new.pools, userid)
            draft.post(event, None, attachment)


def drain(draft: Draft, pool: str, items: Sequence[str], order: Order) -> int:
    drains = draft.state.supplies.drains
    name, items = _resolve(draft, pool, items)
    if order.deadline_s is not None:
        raise InputError("a deadline is for nodes: cancel the item's holder, if it cannot wait")
    held = {item: drains[name, item] for item in items if (name, item) in drains}
    taken = {item: reason for item in held if (reason := combined(held[item]).reason)}
    if taken and not order.mode:
        raise OSError(
            errno.EEXIST,
            f"{_name(name, list(taken))} already drained ({brief(next(iter(taken.values())))}): "
            "use --update to add yours beside it, or use --force to replace it",
        )
    more: dict[str, Any] = order.author | order.timers(draft.now) | {"overwrite": order.overwrite}
    if held and order.is_separate(chain(*held.values())):
        order.check_room(held.values())
        more["separate"] = True
    return draft.post(events.PoolDrain(name, items, **more)).seq


def undrain(
    draft: Draft, pool: str, items: Sequence[str], order: Order, only: str | None = None
) -> int:
    """With `only`, it lifts just the drains that have that reason."""
    drains = draft.state.supplies.drains
    name, items = _resolve(draft, pool, items)
    if only is not None:
        matched = [
            item
            for item in items
            if any(one.has_reason(only) for one in drains.get((name, item), ()))
        ]
        if not matched:
            text = f"no drain has the reason {quote(only)} on {_name(name, items)}"
            raise OSError(errno.ENOENT, f"{text}: see 'fluxres pool list'")
        event = events.PoolUndrain(name, matched, **order.author, cause=events.MATCHED, only=only)
        return draft.post(event).seq
    if (clear := [i for i in items if (name, i) not in drains]) and not order.mode:
        text = f"{_name(name, clear)} not drained: use --force to undrain the rest"
        raise OSError(errno.EEXIST, text)
    return draft.post(events.PoolUndrain(name, items, **order.author)).seq


def _pool_named(state: State, text: str) -> str:
    for name in state.pools:
        if name.lower() == text.strip().lower():
            return name
    raise InputError(no_such_pool(text, state.pools))


def _resolve(draft: Draft, pool: str, typed: Sequence[str]) -> tuple[str, list[str]]:
    """An item that has gone since it was drained can still be named."""
    drains = draft.state.supplies.drains
    supply = draft.state.pools[name := _pool_named(draft.state, pool)]
    if supply.items is None:
        raise InputError(f"pool {name} has no named items: shrink it with 'fluxres pool set'")
    known = dict.fromkeys([*supply.items, *(item for of, item in drains if of == name)])
    readings: dict[str, list[str]] = {}
    for item in known:
        readings.setdefault(item.lower(), []).append(item)
    meant = {t: [t] if t in known else readings.get(t.strip().lower(), []) for t in typed}
    unknown = [text for text, items in meant.items() if len(items) != 1]
    if unknown or not typed:
        raise InputError(
            f"pool {name} has no item {brief(', '.join(unknown), 400) or 'of that name'}: "
            f"its items are {brief(', '.join(known), 400) or '(none just now)'}"
        )
    return name, list(dict.fromkeys(items[0] for items in meant.values()))


def _name(pool: str, items: Sequence[str]) -> str:
    return f"{pool}:{brief(','.join(items), 400)}"
