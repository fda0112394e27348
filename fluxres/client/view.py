"""Joins the discover and monitor streams, which may arrive in either order, into one view."""

from collections.abc import Mapping
from typing import NamedTuple

from fluxres.model import IdSet, ResourceSet, decode_r
from fluxres.model.idset import EMPTY
from fluxres.model.pools import Supply
from fluxres.model.windows import Window
from fluxres.wire.message import Json


class ResourceUpdate(NamedTuple):
    """The instance's resources now, and how they differ from the update before."""

    resources: ResourceSet  # Every known rank.
    up: IdSet
    why: Mapping[str, IdSet]  # Each cause for which ranks are down now.
    complete: bool
    missing: IdSet
    added: IdSet  # Ranks that are new, or whose resources were replaced.
    removed: IdSet
    went_up: IdSet
    went_down: IdSet  # Known ranks that are newly down, or down for other causes than before.
    maintenance: tuple[Window, ...] = ()  # Those that are under way or ahead, by their start.
    pools: Mapping[str, Supply] = {}


class View:
    """Holds responses back until both streams speak of the same inventory."""

    def __init__(self) -> None:
        self.last = ResourceUpdate(
            ResourceSet(), EMPTY, {}, False, EMPTY, EMPTY, EMPTY, EMPTY, EMPTY
        )
        self.inventory_seq = 0  # The event that last changed the resources of `last`.
        self.reopen()

    def reopen(self) -> None:
        """Both streams start again, each with a snapshot."""
        self._now = self.last._replace(resources=ResourceSet(), up=EMPTY, why={})
        self._described = False  # Whether discover has spoken since the last update.
        self._discovered: int | None = None
        self._monitored: int | None = None

    def on_discover(self, response: Json) -> ResourceUpdate | None:
        piece, resources = decode_r(response["resources"]), self._now.resources
        removed = IdSet.parse(response.get("removed", ""))
        self._now = self._now._replace(
            resources=resources.select(resources.ranks - removed).updated(piece),
            complete=self._now.complete or response["complete"],
            missing=IdSet.parse(response["missing"]),
        )
        self._described = True
        self._discovered = response.get("inventory_seq")  # Only an answer's last piece has it.
        return self._release()

    def on_monitor(self, response: Json) -> ResourceUpdate | None:
        up, down = IdSet.parse(response["up"]), IdSet.parse(response["down"])
        why = {cause: ranks - up - down for cause, ranks in self._now.why.items()}
        for cause, ranks in response["why"].items():
            why[cause] = why.get(cause, EMPTY) | IdSet.parse(ranks)
        self._now = self._now._replace(
            up=(self._now.up | up) - down, why={cause: ids for cause, ids in why.items() if ids}
        )
        if "maintenance" in response or "pools" in response or response.get("snapshot"):
            windows = tuple(map(Window.from_json, response.get("maintenance", ())))
            pools = {name: Supply.from_json(p) for name, p in response.get("pools", {}).items()}
            self._now = self._now._replace(maintenance=windows, pools=pools)
        self._monitored = response["inventory_seq"]
        return self._release()

    def _release(self) -> ResourceUpdate | None:
        if self._discovered is None or self._discovered != self._monitored:
            return None
        self.inventory_seq = self._discovered
        before, now, known = self.last, self._now, self._now.resources.ranks
        other_causes = IdSet.union_of(
            before.why.get(cause, EMPTY) ^ now.why.get(cause, EMPTY)
            for cause in {*before.why, *now.why}
        )
        self.last = now._replace(
            added=now.resources.differences_from(before.resources) if self._described else EMPTY,
            removed=before.resources.ranks - known,
            went_up=now.up - before.up,
            went_down=((other_causes | (known - before.resources.ranks)) & known) - now.up,
        )
        self._described = False
        quiet = self.last == before._replace(
            added=EMPTY, removed=EMPTY, went_up=EMPTY, went_down=EMPTY
        )
        return None if quiet else self.last
