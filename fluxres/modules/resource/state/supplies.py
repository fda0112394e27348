"""The supply of the pools: the configured one, as admins and providers have changed it."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from fluxres.messages.resource import ADMIN
from fluxres.model.pools import Supply
from fluxres.modules.resource import events
from fluxres.modules.resource.state.drains import Drain, combined, is_picked, stacked
from fluxres.wire.message import Json


class Supplies(Struct, frozen=True, dict=True):
    # These follow from events. Both are kept while their pool or item is absent.
    sizes: Mapping[str, tuple[int, int]] = {}  # What an admin set, and the configured size then.
    drains: Mapping[tuple[str, str], tuple[Drain, ...]] = {}  # By pool and item.
    # Each run learns these anew, from the config and from the pool module.
    configured: Mapping[str, Supply] = {}
    lent: Mapping[str, tuple[str, ...]] = {}  # By providers.

    @cached_property
    def pools(self) -> dict[str, Supply]:
        """What each pool has now."""
        reasons: dict[str, dict[str, str]] = {}
        for (pool, item), drains in self.drains.items():
            reasons.setdefault(pool, {})[item] = combined(drains).reason
        pools = {}
        for name, supply in self.configured.items():
            size = self.sizes[name][0] if name in self.sizes else supply.size
            items = self.lent.get(name, ()) if supply.provided else supply.items
            why = reasons.get(name, {})
            drained = {item: why[item] for item in items or () if item in why} if why else {}
            pools[name] = Supply(size, items, supply.provided, drained)
        return pools

    def after_supply(self, event: events.Supply, attachment: Json | None) -> "Supplies":
        if attachment is None:
            return self
        sizes = {name: size for name, size in self.sizes.items() if name != event.pool}
        if (configured_size := attachment["overrides"]) is not None:
            sizes[event.pool] = event.size, configured_size
        return replace(self, sizes=sizes)

    def after_drain(self, event: events.PoolDrain, timestamp: float, seq: int) -> "Supplies":
        who, id_ = (event.userid, event.by), seq if event.separate else 0
        new = Drain(ADMIN, timestamp, event.reason, False, *who, until=event.until, id=id_)
        drains = dict(self.drains)
        for item in event.items:
            if held := drains.get(key := (event.pool, item)):
                drains[key] = stacked(held, new, event.overwrite, separate=event.separate)
            else:
                drains[key] = (new,)
        return replace(self, drains=drains)

    def after_undrain(self, event: events.PoolUndrain) -> "Supplies":
        drains = dict(self.drains)
        for item in event.items:
            held = drains.pop(key := (event.pool, item), ())
            if rest := tuple(drain for drain in held if not is_picked(drain, event)):
                drains[key] = rest
        return replace(self, drains=drains)
