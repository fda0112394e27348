"""The maintenance windows and reservations that are under way or ahead. Only events change them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.setops import mover
from fluxres.model.windows import Window
from fluxres.modules.resource import events


class Windows(NamedTuple):
    all: tuple[Window, ...] = ()  # By their start.
    absent: tuple[tuple[int, Hostlist], ...] = ()  # A window's id, and its hosts that lack a rank.
    next_id: int = 1

    @property
    def maintenance(self) -> list[Window]:
        return [window for window in self.all if not window.users]

    @property
    def reservations(self) -> list[Window]:
        return [window for window in self.all if window.users]

    @property
    def due(self) -> float:
        """When the next window begins or ends."""
        return min((w.end if w.begun or w.users else w.start for w in self.all), default=math.inf)

    def after(self, event: events.OnWindow) -> "Windows":
        if isinstance(event, events.MaintenanceAdd):
            who = event.reason, event.userid, event.by
            window = Window(event.id, event.idset, event.start, event.end, *who)
            if isinstance(event, events.ReservationAdd):
                window = window._replace(users=event.users, every=event.every)
            others = (other for other in self.all if other.id != event.id)
            return self._holding([*others, window])._replace(
                next_id=max(self.next_id, event.id + 1)
            )
        if isinstance(event, events.MaintenanceStart):
            return self._holding(w._replace(begun=w.begun or w.id == event.id) for w in self.all)
        return self._holding(window for window in self.all if window.id != event.id)

    def _holding(self, windows: Iterable[Window]) -> "Windows":
        return self._replace(all=tuple(sorted(windows, key=lambda w: (w.start, w.id))))

    def released(self, freed: IdSet) -> "Windows":
        """Ranks that were given back early leave the windows that are under way.

        A window that would be empty is left as it is, for the `maintenance-cancel` that follows.
        """
        return self._holding(
            window._replace(ranks=window.ranks - freed or window.ranks) if window.begun else window
            for window in self.all
        )

    def moved(self, old: Nodes, new: Nodes) -> "Windows":
        """The same windows on the same hosts. A host that has no rank in `new` is kept by name."""
        move, windows, absent = mover(old, new), [], []
        absent_before = dict(self.absent)
        for window in self.all:
            away = absent_before.get(window.id, Hostlist())
            windows.append(window._replace(ranks=move(window.ranks) | new.ranks_of(away)))
            if hosts := Hostlist.join([away, old.hosts_of(window.ranks)]).without(new.hosts):
                absent.append((window.id, hosts))
        return Windows(tuple(windows), tuple(absent), self.next_id)
