"""Leases and loans, as events leave them. No I/O: live changes and the replay share `apply`."""

import json
from collections import defaultdict
from typing import Any

from fluxres.store.database import Record
from fluxres.wire.message import Json


class Book:
    """Pools go by their names in lower case."""

    def __init__(self) -> None:
        self.leases: dict[str, Json] = {}  # By key: holder, job, ttl, items, fence, t_grant, lost.
        self.loans: dict[str, Json] = {}  # By claim: pool, provider, item, ready, owed.
        self.held: defaultdict[str, dict[str, str]] = defaultdict(dict)  # Keys, by pool and item.
        self.last_fence = 0

    def next_fence(self, now: float) -> int:
        """Fences follow the clock, so they grow even if this store is restored or lost."""
        return max(self.last_fence + 1, int(now * 10**6))

    @property
    def size(self) -> int:
        return len(self.leases) + len(self.loans)

    def apply(self, record: Record) -> None:
        seq, (timestamp, name, context), _ = record
        if name == "grant":
            self._add({"fence": seq} | context | {"seq": seq, "t_grant": timestamp})
        elif name == "lose":
            self.leases[context["key"]]["lost"] = context["reason"]
        elif name == "release":
            for pool, items in self.leases.pop(context["key"])["items"].items():
                for item in items:
                    del self.held[pool][item]
        elif name == "loan":
            self.loans[context["claim"]] = context
        elif name == "return":
            del self.loans[context["claim"]]

    def _add(self, lease: Json) -> None:
        self.leases[lease["key"]] = lease
        self.last_fence = max(self.last_fence, lease["fence"])
        for pool, items in lease["items"].items():
            self.held[pool].update(dict.fromkeys(items, lease["key"]))

    def pack(self) -> dict[str, Any]:
        """This is stored, so a change is a new store format."""
        state = {"leases": list(self.leases.values()), "loans": self.loans}
        return {"json": json.dumps(state | {"last_fence": self.last_fence})}

    def unpack(self, checkpoint: dict[str, Any]) -> None:
        state = json.loads(checkpoint["json"])
        self.last_fence = state.get("last_fence", 0)
        for lease in state["leases"]:
            self._add(lease)
        self.loans = state["loans"]
