"""When passed health checks lifted each rank's drains. An immutable value that only events change.

A node that is drained and lifted again and again is flapping.
"""

import math
from typing import Any, NamedTuple

from fluxres.model.eventlog import Event
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.setops import mover
from fluxres.modules.resource.values.drains import HEALTH, Drains


class Flaps(NamedTuple):
    lifts: tuple[tuple[float, IdSet], ...] = ()  # The time and the ranks of each, oldest first.

    def recent(self, rank: int, since: float) -> int:
        """How many lifts the rank has had since that time."""
        return sum(time > since and rank in ranks for time, ranks in self.lifts)

    def apply(self, event: Event, before: Drains, after: Drains) -> "Flaps":
        """`before` and `after` are the drains on either side of the event.

        A lift by the health check counts as a flap. A lift by anyone else clears the rank's count.
        """
        if event.name == "flaps-cleared":
            return self._without(IdSet.parse(event.context["idset"]))
        if event.name != "undrain":
            return self
        lifted = before.by_source.get(HEALTH, EMPTY) - after.by_source.get(HEALTH, EMPTY)
        if not lifted:
            return self
        if event.context["source"] != HEALTH:
            return self._without(lifted)
        since = event.timestamp - event.context.get("flap_window", math.inf)
        return Flaps((*(lift for lift in self.lifts if lift[0] > since), (event.timestamp, lifted)))

    def _without(self, cleared: IdSet) -> "Flaps":
        return Flaps(tuple((t, rest) for t, ranks in self.lifts if (rest := ranks - cleared)))

    def moved(self, old: Nodes, new: Nodes) -> "Flaps":
        """The same counts on the same hosts, which may have other ranks in `new`."""
        move = mover(old, new)
        return Flaps(tuple((t, kept) for t, ranks in self.lifts if (kept := move(ranks))))

    def pack(self) -> list[Any]:
        """This is stored: a change to it is a new store format."""
        return [[time, str(ranks)] for time, ranks in self.lifts]

    @classmethod
    def unpack(cls, packed: list[Any]) -> "Flaps":
        return cls(tuple((time, IdSet.parse(ranks)) for time, ranks in packed))
