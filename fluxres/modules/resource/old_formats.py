"""Reads what stores of formats 1 and 2 have in other forms. Their events stay as they were written.

The contexts of those events need no conversion: a key that they lack has a default in `events.py`
that means what its absence meant.
"""

import json

from fluxres.model import rankmap
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.setops import mover
from fluxres.model.windows import Window
from fluxres.modules.resource.state.inventory import CONFIG, Inventory, Targets
from fluxres.store.events import Record
from fluxres.wire.message import Json


def attached_r(record: Record) -> Json | None:
    """The R of a `resource-define` or `truncate`. An old `resource-define` attaches it bare."""
    attachment = record.attachment or {}
    return attachment if "execution" in attachment else attachment.get("R")


def attached_state(attachment: Json) -> Json:
    """The checkpoint in a `truncate` event, which format 2 has under another key."""
    return dict(attachment.get("state") or attachment["standing"])


def targets_after_restart(before: Inventory, nodes: Nodes) -> Targets:
    """An old `restart` attaches no targets. What was removed stays so, until R has it again."""
    move = mover(before.nodes, nodes)
    return Targets(nodes.ranks, removed=move(before.removed), banned=move(before.targets.banned))


def as_checkpoint(old: Json) -> Json:
    """An old checkpoint, or the state in an old `truncate`, in the form of `checkpoint.py`."""
    if "targets" in old:
        return old
    pools, windows = old.get("pools", {}), map(Window.from_json, old.get("windows", ()))
    checkpoint = {
        "ranks": old["ranks"],
        "nodelist": old["nodelist"],
        "targets": _targets(old),
        "drained": [(drain, drain["idset"]) for drain in old["drains"]],
        "drained_absent": [((drain["host"], drain["ordinal"]), drain) for drain in old["absent"]],
        "pool_sizes": pools.get("sizes", {}),
        "drained_items": [((d["pool"], d["item"]), [d]) for d in pools.get("drains", ())],
        "online": old.get("online", ""),
        "windows": ([list(w.to_json().values()) for w in windows], (), old.get("next_window", 1)),
    }
    return checkpoint | _availability(old) if "troubles" in old else checkpoint


def _targets(old: Json) -> Json:
    if (roster := old.get("roster")) is None:
        return {"configured": old["ranks"], "removed": old.get("removed", "")}
    targets = {key: roster[key] for key in ("brokers", "removed", "banned")}
    targets["configured"] = str(IdSet.below(roster["configured"]))
    if document := roster.get("reload"):
        reload = json.loads(document)
        has_own_graph = bool(reload["graph"]) and reload["origin"] != CONFIG
        targets["reload"] = reload | {"has_own_graph": has_own_graph, "document": document}
    return targets


def _availability(old: Json) -> Json:
    """An old `truncate` lists each trouble of the nodes as its kind, its reason and its ranks."""

    def by_reason(kind: str) -> dict[str, str]:
        troubles = ((why, IdSet.parse(ranks)) for of, why, ranks in old["troubles"] if of == kind)
        return {why: str(ranks) for why, ranks in rankmap.group(troubles).items()}

    def having(kind: str) -> IdSet:
        return IdSet.union_of(map(IdSet.parse, by_reason(kind).values()))

    every = IdSet.parse(old["ranks"])
    return {
        "is_running": old["running"],
        "excluded": old["excluded"],
        "defined": str(every - having("unknown")),
        "failures": by_reason("unknown"),
        "online": str(every - having("offline")),
        "departures": by_reason("offline"),
        "torpid": str(having("torpid")),
        "pending": str(having("pending")),
    }
