"""When passed health checks lifted each rank's drains. An immutable value that only events change.

A node that is drained and lifted again and again is flapping.
"""

from typing import NamedTuple

from fluxres.messages.resource import HEALTH
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.setops import mover
from fluxres.modules.resource import events

_OLD_WINDOW_S = 86400.0  # For the events of formats 1 and 2, which name none.


class Flaps(NamedTuple):
    lifts: tuple[tuple[float, IdSet], ...] = ()  # The time and the ranks of each, oldest first.

    def recent(self, rank: int, since: float) -> int:
        """How many lifts the rank has had since that time."""
        return sum(time > since and rank in ranks for time, ranks in self.lifts)

    def after_undrain(self, event: events.Undrain, timestamp: float, lifted: IdSet) -> "Flaps":
        """`lifted` are the ranks whose health drain the event has lifted.

        A lift by the health check counts as a flap. A lift by anyone else clears the rank's count.
        """
        if event.source != HEALTH:
            return self.cleared(lifted)
        since = timestamp - (event.flap_window or _OLD_WINDOW_S)
        return Flaps((*(lift for lift in self.lifts if lift[0] > since), (timestamp, lifted)))

    def cleared(self, ranks: IdSet) -> "Flaps":
        return Flaps(tuple((time, rest) for time, held in self.lifts if (rest := held - ranks)))

    def moved(self, old: Nodes, new: Nodes) -> "Flaps":
        """The same counts on the same hosts, which may have other ranks in `new`."""
        move = mover(old, new)
        return Flaps(tuple((time, kept) for time, held in self.lifts if (kept := move(held))))
