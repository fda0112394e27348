"""A pool's supply: things that belong to no node, such as licences or boards."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Supply(NamedTuple):
    """What a pool has. Who holds it is the pool module's business."""

    size: int  # How many may be held at once.
    items: tuple[str, ...] | None = None  # None if they are only counted.
    provided: bool = False  # Whether `items` are those that an outside service has lent just now.
    drained: Mapping[str, str] = {}  # The reason, by item.

    @property
    def usable(self) -> int:
        if self.items is None:
            return self.size
        return min(self.size, sum(item not in self.drained for item in self.items))

    def to_json(self) -> dict[str, Any]:
        if self.items is None:
            return {"size": self.size}
        named = {"size": self.size, "items": list(self.items), "drained": dict(self.drained)}
        return named | ({"provided": True} if self.provided else {})

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Supply":
        items = tuple(entry["items"]) if "items" in entry else None
        return cls(entry["size"], items, entry.get("provided", False), entry.get("drained", {}))
