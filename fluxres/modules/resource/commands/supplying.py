"""The commands that change a pool's supply. Each is checked whole, and logs what it did. No I/O."""

import errno
from collections.abc import Mapping, Sequence
from typing import Any

from fluxres.model.errors import InputError, brief
from fluxres.model.pools import MAX_SIZE, Supply
from fluxres.modules.resource.commands.orders import Order
from fluxres.modules.resource.values.drains import ADMIN, Drain, renewed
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
    taken = [i for i in items if (name, i) in stock.drains and stock.drains[name, i].reason]
    if taken and not order.mode:
        raise OSError(
            errno.EEXIST,
            f"{_name(name, taken)} already drained ({brief(stock.drains[name, taken[0]].reason)}): "
            "use --force to replace the reason, or --update to keep it",
        )
    timers = order.timers(draft.now)
    new = Drain(ADMIN, draft.now, order.reason, False, order.userid, order.by, **timers)
    drains = dict(stock.drains)
    for item in items:
        old = drains.get((name, item))
        drains[name, item] = renewed(old, new, order.overwrite) if old else new
    return _log(draft, "pool-drain", name, items, drains, order.context() | timers)


def undrain(draft: Draft, pool: str, items: Sequence[str], order: Order) -> int:
    stock = draft.state.stock
    name, items = _resolve(draft, pool, items)
    if (clear := [i for i in items if (name, i) not in stock.drains]) and not order.mode:
        text = f"{_name(name, clear)} not drained: use --force to undrain the rest"
        raise OSError(errno.EEXIST, text)
    return lift(draft, name, items, order.context())


def lift(draft: Draft, pool: str, items: Sequence[str], context: dict[str, Any]) -> int:
    """Unchecked, so a timer can lift the drain of an item whose pool is gone."""
    lifted = {(pool, item) for item in items}
    drains = {key: drain for key, drain in draft.state.stock.drains.items() if key not in lifted}
    return _log(draft, "pool-undrain", pool, items, drains, context)


def _log(
    draft: Draft,
    event: str,
    pool: str,
    items: Sequence[str],
    drains: dict[tuple[str, str], Drain],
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
