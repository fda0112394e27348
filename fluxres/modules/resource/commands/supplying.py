"""The commands that change a pool's supply. Each is checked whole, and logs what it did. No I/O."""

import errno
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from fluxres.model.errors import InputError, brief, quote
from fluxres.model.pools import MAX_SIZE, Supply
from fluxres.modules.resource.commands.orders import Order
from fluxres.modules.resource.values.drains import (
    ADMIN,
    MATCHED,
    Drain,
    combined,
    is_lifted,
    stacked,
)
from fluxres.modules.resource.values.state import Draft
from fluxres.modules.resource.values.stock import Stock


def set_size(draft: Draft, pool: str, size: int, userid: int) -> int:
    stock = draft.state.stock
    configured = stock.configured[name := stock.pool_named(pool)]
    most = MAX_SIZE if configured.items is None or configured.provided else len(configured.items)
    if not 0 <= size <= most:
        why = "" if most == MAX_SIZE else f", as pool {name} has {most} items"
        raise InputError(f"the size {brief(size)} is out of range: use 0 to {most}{why}")
    draft.needs_checkpoint = True  # No event of a pool is replayed.
    sizes = {**stock.sizes, name: (size, configured.size)}
    return _adopt(draft, stock._replace(sizes=sizes), userid=userid)


def set_lent(draft: Draft, pool: str, items: Sequence[str]) -> int:
    stock = draft.state.stock
    if not stock.configured[name := stock.pool_named(pool)].provided:
        raise InputError(f"pool {name} has no provider: change its items in the config")
    return _adopt(draft, stock._replace(lent={**stock.lent, name: tuple(dict.fromkeys(items))}))


def configure(draft: Draft, configured: Mapping[str, Supply], stock: Stock) -> None:
    _adopt(draft, stock.reconfigured(configured))


def _adopt(draft: Draft, stock: Stock, **who: int) -> int:
    before, pools = draft.state.pools, stock.supplies()
    draft.update(stock=stock, pools=pools)
    for name in {**before, **pools}:
        supply = pools.get(name, Supply(0))
        if supply[:2] != before.get(name, ())[:2]:
            items = {} if supply.items is None else {"items": list(supply.items)}
            gone = {} if name in pools else {"removed": True}
            seq = draft.log("supply", None, pool=name, size=supply.size, **items, **gone, **who)
            draft.update(plans_seq=seq)
    return draft.state.seq


def drain(draft: Draft, pool: str, items: Sequence[str], order: Order) -> int:
    stock = draft.state.stock
    name, items = _resolve(draft, pool, items)
    if order.deadline_s is not None:
        raise InputError("a deadline is for nodes: cancel the item's holder, if it cannot wait")
    held = {item: stock.drains[name, item] for item in items if (name, item) in stock.drains}
    taken = {item: reason for item in held if (reason := combined(held[item]).reason)}
    if taken and not order.mode:
        raise OSError(
            errno.EEXIST,
            f"{_name(name, list(taken))} already drained ({brief(next(iter(taken.values())))}): "
            "use --update to add yours beside it, or use --force to replace it",
        )
    timers = order.timers(draft.now)
    new = Drain(ADMIN, draft.now, order.reason, False, order.userid, order.by)
    new = new._replace(until=timers.get("until", 0.0))
    if is_separate := bool(held) and order.is_separate(chain(*held.values())):
        order.check_room(held.values())
        new = new._replace(id=draft.state.seq + 1)  # The number that its event gets.
    terms = {"overwrite": order.overwrite, "separate": is_separate}
    drains = dict(stock.drains)
    for item in items:
        drains[name, item] = stacked(held[item], new, terms) if item in held else (new,)
    return _log(draft, "pool-drain", name, items, drains, order.context() | timers)


def undrain(
    draft: Draft, pool: str, items: Sequence[str], order: Order, only: str | None = None
) -> int:
    """With `only`, it lifts just the drains that have that reason."""
    stock = draft.state.stock
    name, items = _resolve(draft, pool, items)
    if only is not None:
        matched = [
            item
            for item in items
            if any(drain.has_reason(only) for drain in stock.drains.get((name, item), ()))
        ]
        if not matched:
            text = f"no drain has the reason {quote(only)} on {_name(name, items)}"
            raise OSError(errno.ENOENT, f"{text}: see 'fluxres pool list'")
        return lift(draft, name, matched, order.context() | {"cause": MATCHED, "only": only})
    if (clear := [i for i in items if (name, i) not in stock.drains]) and not order.mode:
        text = f"{_name(name, clear)} not drained: use --force to undrain the rest"
        raise OSError(errno.EEXIST, text)
    return lift(draft, name, items, order.context())


def lift(draft: Draft, pool: str, items: Sequence[str], context: dict[str, Any]) -> int:
    """Unchecked, so a timer can lift the drain of an item whose pool is gone."""
    drains, terms = dict(draft.state.stock.drains), context | {"source": ADMIN}
    for item in items:
        held = drains.pop((pool, item), ())
        if rest := tuple(drain for drain in held if not is_lifted(drain, terms)):
            drains[pool, item] = rest
    return _log(draft, "pool-undrain", pool, items, drains, context)


def _log(
    draft: Draft,
    event: str,
    pool: str,
    items: Sequence[str],
    drains: dict[tuple[str, str], tuple[Drain, ...]],
    context: dict[str, Any],
) -> int:
    stock = draft.state.stock._replace(drains=drains)
    seq = draft.log(event, None, pool=pool, items=list(items), **context)
    draft.update(stock=stock, pools=stock.supplies(), plans_seq=seq)
    draft.needs_checkpoint = True
    return seq


def _resolve(draft: Draft, pool: str, typed: Sequence[str]) -> tuple[str, list[str]]:
    """An item that has gone since it was drained can still be named."""
    stock = draft.state.stock
    supply = draft.state.pools[name := stock.pool_named(pool)]
    if supply.items is None:
        raise InputError(f"pool {name} has no named items: shrink it with 'fluxres pool set'")
    known = dict.fromkeys([*supply.items, *(item for of, item in stock.drains if of == name)])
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
