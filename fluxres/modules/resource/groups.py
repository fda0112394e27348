"""Which nodes each rack, chassis or other vertex of the graph has."""

from typing import TYPE_CHECKING

from fluxres.broker.module import rpc
from fluxres.messages import resource as messages
from fluxres.model.errors import InputError, brief, quote
from fluxres.modules.resource.eventlog import Log
from fluxres.modules.resource.state.inventory import Inventory

if TYPE_CHECKING:
    from fluxres.model.graph.groups import Group


class Groups:
    def __init__(self, log: Log) -> None:
        self._log, self._groups = log, list["Group"]()
        self._inventory: Inventory | None = None  # The one that `_groups` were found in.

    def _all(self) -> "list[Group]":
        if (inventory := self._log.state.inventory) is not self._inventory:
            self._inventory, self._groups = inventory, []
            if inventory.graph:
                from fluxres.model.graph.groups import groups_in

                self._groups = groups_in(inventory.graph, self._log.state.present)
        return self._groups

    def of_type(self, name: str) -> "list[Group]":
        if found := [one for one in self._all() if one.type.lower() == name.strip().lower()]:
            return found
        known = ", ".join(dict.fromkeys(group.type for group in self._all()))
        mend = f"use one of {brief(known, 200)}" if known else "add [topology] to the config"
        raise InputError(f"the instance has no {quote(name)}: {mend}")

    @rpc(messages.Groups, guests=True)
    def groups(self, request: messages.Groups) -> messages.Grouped:
        state = self._log.state
        if request.names is None:
            groups = self.of_type(request.type) if request.type else self._all()
            ranks = {group.name: group.ranks for group in groups}
        else:  # The exact spelling wins.
            known = {group.name.casefold(): group.ranks for group in self._all()}
            known |= {group.name: group.ranks for group in self._all()}
            names = (name for name in request.names if name not in state.inventory.given.properties)
            ranks = {n: held for n in names if (held := known.get(n) or known.get(n.casefold()))}
        members = {name: messages.Members(r, state.nodes.hosts_of(r)) for name, r in ranks.items()}
        return messages.Grouped(members)
