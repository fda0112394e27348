"""Rebuilds the state from what the store holds. No I/O."""

from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.setops import mover
from fluxres.modules.resource import orders
from fluxres.modules.resource.drains import Drains, unpack_checkpoint
from fluxres.modules.resource.roster import Roster
from fluxres.modules.resource.state import Draft, State
from fluxres.store.database import Contents


def restart(
    stored: Contents, roster: Roster, excluded: IdSet, userid: int, now: float, *, lasting: bool
) -> tuple[Draft, IdSet]:
    """The first events of a run, and who was online as the last one ended.

    Drains are replayed. Who is online never is, and ranks that had joined stay only if their
    brokers can have lasted.
    """
    roster, drains, was_online = _replay(stored, roster, lasting)
    nodes, known = roster.given.nodes, roster.given.select(roster.described)
    draft = Draft(State(stored.reserved, roster, drains, excluded, known), now)
    seq = draft.log("restart", ranks=str(nodes.ranks), online="", nodelist=str(nodes.hosts))
    draft.update(inventory_seq=seq)
    if both := drains.ranks & excluded:  # As in Flux, no rank is both.
        orders.undrain(draft, orders.Order(both, userid, "excluded by the configuration"))
    return draft, was_online


def _replay(stored: Contents, roster: Roster, lasting: bool) -> tuple[Roster, Drains, IdSet]:
    """A store that contradicts itself raises ValueError: going on would lose drains or events."""
    if not stored.checkpoint:
        if stored.records:
            raise ValueError("it has events, but no checkpoint")
        return roster, Drains.of([]), EMPTY
    last = stored.records[-1].seq if stored.records else stored.checkpoint.seq
    if last > stored.reserved:
        raise ValueError(f"event {last} has a number that was never given out")
    place, packed = "the checkpoint", stored.checkpoint.state
    try:
        (old, drains), online = unpack_checkpoint(packed), IdSet.parse(packed.get("online", ""))
        if "roster" in packed:
            roster = roster.restored(packed["roster"], old, keep_joined=lasting)
        for seq, event, _ in stored.records:
            place = f"event {seq}"
            drains = drains.apply(event)
            if event.name in ("online", "offline"):
                ranks = IdSet.parse(event.context["idset"])
                online = online | ranks if event.name == "online" else online - ranks
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{place} cannot be read: {error}") from None
    new = roster.given.nodes
    return roster, drains.moved(old, new), mover(old, new)(online)
