"""Rebuilds the resource store from what could be read of it. No I/O."""

from typing import Any

from fluxres.model.errors import brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.modules.resource.values.drains import Drains, pack_checkpoint, unpack_checkpoint
from fluxres.store.database import FAULTS, Checkpoint, Record
from fluxres.store.salvage import Salvage, gaps


def rebuild(found: Salvage) -> Salvage:
    """Without a checkpoint, the drains come from a replay of all history."""
    problems, kept = list(found.problems), list[Record]()
    nodes, drains, state, covered = Nodes(), Drains.of([]), dict[str, Any](), 0
    try:
        if found.checkpoint:
            (nodes, drains), (covered, state) = (
                unpack_checkpoint(found.checkpoint.state),
                found.checkpoint,
            )
        elif found.records:
            raise ValueError("there is none")
    except FAULTS as error:
        lost = "joins, removals, reloads, maintenance windows and changes to pools"
        problems.append(f"the checkpoint: {brief(error)}, so {lost} are lost")
    for record in found.records:
        try:
            if record.event.context["seq"] != record.seq:
                raise ValueError("it has another number inside")
            if record.seq > covered:
                nodes, drains = _replay(record, nodes, drains)
            kept.append(record)
        except FAULTS as error:
            problems.append(f"event {record.seq}: {brief(repr(error))}")
    last = max(covered, kept[-1].seq if kept else 0)
    if last > found.reserved > 0:
        problems.append(f"event {last} has a number that was never given out")
    if problems:  # A crash leaves gaps too, just before a restart.
        problems += [
            f"events {first} to {record.seq - 1} are lost"
            for first, record in gaps(kept, 0)
            if record.event.name not in ("restart", "truncate")
        ]
    if state.get("nodelist") != str(nodes.hosts):
        state = {
            key: value for key, value in state.items() if key not in ("roster", "online", "flaps")
        }
    checkpoint = Checkpoint(last, state | pack_checkpoint(nodes, drains))
    return Salvage(checkpoint, kept, max(last, found.reserved), problems)


def _replay(record: Record, nodes: Nodes, drains: Drains) -> tuple[Nodes, Drains]:
    _, name, context = record.event
    if name == "truncate" and record.attachment:
        return unpack_checkpoint(record.attachment["standing"])
    if name in ("restart", "join", "drain"):  # Each tells the hosts of some ranks.
        ranks = IdSet.parse(context["ranks" if name == "restart" else "idset"])
        told = Nodes(ranks, Hostlist.parse(context["nodelist"]))
        if name == "restart":
            nodes, drains = told, drains.moved(nodes, told)
        elif not ranks <= nodes.ranks:
            nodes = Nodes.union_of([nodes, told])
    return nodes, drains.apply(record.event)
