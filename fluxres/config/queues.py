"""The `[queues]` of a Flux config (RFC 33), as names for parts of the resource set."""

from collections.abc import Collection, Mapping
from typing import Any

from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet

ALL_HOSTS = "all"


def meets(properties: Collection[str], requires: Collection[str]) -> bool:
    """Whether a node with these properties is in such a queue. `^NAME` asks that it lack NAME."""
    return all((word.removeprefix("^") in properties) != word.startswith("^") for word in requires)


def required_by(name: str, table: Mapping[str, Any]) -> list[str]:
    """The properties of a queue's nodes. Those that its `hosts` names get the property +NAME."""
    if table.get("hosts", ALL_HOSTS).strip().lower() != ALL_HOSTS:
        return [f"+{name}"]
    return [word.strip() for word in table.get("requires", [])]


class Queues:
    def __init__(self, config: object) -> None:
        self._entries = dict(Field(config).get("queues", {}).members())

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def listed(self, chosen: Collection[str], hidden: Collection[str]) -> list[str]:
        """The queues to show.

        A virtual queue has its parent's nodes, so it shows only if chosen.
        """
        return [
            name
            for name, entry in self._entries.items()
            if name in chosen or not (chosen or name in hidden or "parent" in entry.expect(dict))
        ]

    def requires(self, name: str) -> list[str]:
        if name not in self._entries:
            known = f"use one of {', '.join(self._entries)}" if self._entries else "there are none"
            raise InputError(f"--queue: {brief(name)}: no such queue: {known}")
        entry = self._entries[name]
        if parent := entry.get("parent", "").text():
            if parent not in self._entries:
                entry.fail(f"parent queue {quote(parent)} is not configured: add it to [queues]")
            entry = self._entries[parent]
        requires = [item.text() for item in entry.get("requires", []).items()]
        hosts = entry.get("hosts", ALL_HOSTS).text()
        return required_by(parent or name, {"hosts": hosts, "requires": requires})

    def ranks(self, name: str, resources: ResourceSet) -> IdSet:
        ranks = resources.ranks
        for required in self.requires(name):
            having = resources.properties.get(required.removeprefix("^"), EMPTY)
            ranks = ranks - having if required.startswith("^") else ranks & having
        return ranks
