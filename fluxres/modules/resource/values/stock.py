"""The pools' supply: the configured one, as admins and providers have changed it. No I/O."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fluxres.model.errors import InputError
from fluxres.model.pools import Supply, no_such_pool
from fluxres.modules.resource.values.drains import Drain, combined


class Stock(NamedTuple):
    configured: Mapping[str, Supply] = {}
    sizes: Mapping[str, tuple[int, int]] = {}  # What an admin set, and the configured size then.
    lent: Mapping[str, tuple[str, ...]] = {}  # By providers. The pool module tells it again.
    # By pool and item. They are kept while either is absent.
    drains: Mapping[tuple[str, str], tuple[Drain, ...]] = {}

    def supplies(self) -> dict[str, Supply]:
        drained: dict[str, dict[str, str]] = {}
        for (pool, item), drains in self.drains.items():
            drained.setdefault(pool, {})[item] = combined(drains).reason
        return {
            name: supply._replace(
                size=self.sizes[name][0] if name in self.sizes else supply.size,
                items=(items := self.lent.get(name, ()) if supply.provided else supply.items),
                drained={i: reasons[i] for i in items or () if i in reasons} if reasons else {},
            )
            for name, supply in self.configured.items()
            for reasons in [drained.get(name, {})]
        }

    def reconfigured(self, configured: Mapping[str, Supply]) -> "Stock":
        """A size that an admin set holds until the configured one changes. It outlasts its pool."""
        sizes = {
            name: (size, over)
            for name, (size, over) in self.sizes.items()
            if name not in configured or configured[name].size == over
        }
        lent = {name: items for name, items in self.lent.items() if name in configured}
        return Stock(configured, sizes, lent, self.drains)

    def pool_named(self, text: str) -> str:
        for name in self.configured:
            if name.lower() == text.strip().lower():
                return name
        raise InputError(no_such_pool(text, self.configured))

    def pack(self) -> dict[str, Any]:
        """This is stored: a change to it is a new store format."""
        drains = [
            drain.to_json() | {"pool": pool, "item": item}
            for (pool, item), held in self.drains.items()
            for drain in held
        ]
        return {"sizes": dict(self.sizes), "drains": drains}

    @classmethod
    def unpack(cls, packed: dict[str, Any]) -> "Stock":
        drains: dict[tuple[str, str], tuple[Drain, ...]] = {}
        for entry in packed.get("drains", ()):
            key = entry["pool"], entry["item"]
            drains[key] = (*drains.get(key, ()), Drain.from_json(entry))
        return cls(
            sizes={name: (size, over) for name, (size, over) in packed.get("sizes", {}).items()},
            drains=drains,
        )
