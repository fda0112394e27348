"""The tree of brokers, as much of it as a module may see and change."""

import asyncio
from collections.abc import Callable

from fluxres.broker.overlay.membership import Report
from fluxres.broker.overlay.overlay import Overlay
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet

__all__ = ["Report", "Tree"]


class Tree:
    """One module's view. A broker knows the ranks at and below itself, so rank 0 knows all."""

    def __init__(self, overlay: Overlay) -> None:
        self.changed = overlay.members_changed  # Notified after each report.
        # In a system instance, brokers outlive rank 0, and each can be started again.
        self.is_system_instance = overlay.endpoints.is_system_instance
        self._overlay = overlay
        self._listeners: list[Callable[[Report], None]] = []

    @property
    def online(self) -> IdSet:
        """The ranks that are online now. Empty while this broker loads its first modules."""
        return self._overlay.members.online

    @property
    def report(self) -> Report:
        """The latest report of who is online. Reports batch changes, so it may lag `online`."""
        return self._overlay.members.last_report

    @property
    def has_joined(self) -> bool:
        """Whether a parent has ever admitted this broker. On rank 0, whether it has come online."""
        return self._overlay.has_joined

    @property
    def has_quorum(self) -> bool:
        """Whether the quorum has ever been online. Only rank 0 knows."""
        return self._overlay.has_quorum

    @property
    def hosts(self) -> Hostlist:
        """The host of every broker in the instance, online or not, in order of rank."""
        return self._overlay.hosts

    @property
    def parent_rank(self) -> int | None:
        return self._overlay.parent_rank

    def next_hop(self, rank: int) -> int:
        """The neighbour on the way to `rank`, or this rank if it is `rank` or knows no way."""
        return self._overlay.next_hop(rank)

    def split(self, ranks: IdSet) -> dict[int, IdSet]:
        """For each child, those of `ranks` that are online at or below it."""
        return self._overlay.members.split(ranks)

    def watch(self, listener: Callable[[Report], None]) -> None:
        """Call `listener` with each later report, until the module begins to stop."""
        self._listeners.append(listener)
        self._overlay.listeners.append(listener)

    def stop_watching(self) -> None:
        while self._listeners:
            self._overlay.listeners.remove(self._listeners.pop())

    def grow(self, hosts: Hostlist) -> None:
        """On rank 0: tell every broker the new value of `hosts`."""
        self._overlay.grow(str(hosts))

    def expect(self, ranks: IdSet) -> None:
        """After a restart: count these ranks as torpid until they attach, or their time is up."""
        self._overlay.members.expect(ranks, asyncio.get_running_loop().time())
