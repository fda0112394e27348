"""Rebuilds the state from what the store holds. No I/O."""

import errno
from collections.abc import Mapping

from fluxres.model.errors import brief
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.pools import Supply
from fluxres.model.setops import mover
from fluxres.model.windows import Window
from fluxres.modules.resource.commands import maintenance, supplying
from fluxres.modules.resource.values.drains import Drains, unpack_checkpoint
from fluxres.modules.resource.values.flaps import Flaps
from fluxres.modules.resource.values.roster import Roster
from fluxres.modules.resource.values.state import Draft, State
from fluxres.modules.resource.values.stock import Stock
from fluxres.store.database import FAULTS, Contents
from fluxres.store.rows import first_number_after_restore


def restart(
    stored: Contents,
    roster: Roster,
    excluded: IdSet,
    userid: int,
    now: float,
    *,
    lasting: bool,
    is_reload: bool = False,
    renumber: bool = False,
    last_alive: float | None = None,
    pools: Mapping[str, Supply] = {},
) -> tuple[Draft, IdSet]:
    """The first events of a run, and who was online as the last one ended.

    Drains are replayed. Who is online never is, and ranks that had joined stay only if their
    brokers can have lasted.
    """
    state = _replay(stored, roster, lasting=lasting, same_run=is_reload, renumber=renumber)
    nodes, known = state.nodes, state.roster.given.select(state.roster.described)
    if not is_reload:  # The config counts ranks in its own order.
        excluded = mover(roster.given.nodes, nodes)(excluded)
    draft = Draft(state._replace(excluded=excluded, resources=known, online=EMPTY), now)
    where: dict[str, object] = {
        "ranks": str(nodes.ranks),
        "online": "",
        "nodelist": str(nodes.hosts),
    }
    if last_alive and stored.checkpoint:  # The last run crashed then.
        where["last_alive"] = last_alive
    seq = draft.log("restart", None, **where, **({"exclude": str(excluded)} if excluded else {}))
    draft.update(inventory_seq=seq)
    dropped = state.roster.removed - state.roster.banned
    if dropped and lasting and not is_reload and not state.roster.reloaded_from:
        draft.log(
            "remove", idset=str(dropped), nodelist=str(nodes.hosts_of(dropped)), cause="reload"
        )
    maintenance.take_in_returned(draft)
    if stored.is_restored:  # Windows that were added after the copy was made have had their ids.
        draft.update(next_window=max(state.next_window, first_number_after_restore(now, 1000)))
    supplying.configure(draft, pools, state.stock)
    return draft, state.online


def _replay(
    stored: Contents, roster: Roster, *, lasting: bool, same_run: bool, renumber: bool
) -> State:
    """A store that contradicts itself raises ValueError: going on would lose drains or events."""
    if not stored.checkpoint:
        if stored.records:
            raise ValueError("it has events, but no checkpoint")
        return State(stored.reserved, roster, Drains.of([]))
    last = stored.records[-1].seq if stored.records else stored.checkpoint.seq
    if last > stored.reserved:
        raise ValueError(f"event {last} has a number that was never given out")
    table = roster.given.nodes.hosts_of(IdSet.below(roster.brokers))  # Of [bootstrap].
    place, packed = "the checkpoint", stored.checkpoint.state
    try:
        (old, drains), online = unpack_checkpoint(packed), IdSet.parse(packed.get("online", ""))
        if "roster" in packed:
            roster = roster.restored(packed["roster"], old, lasting=lasting, same_run=same_run)
        windows = [Window.from_json(entry) for entry in packed.get("windows", ())]
        absent = {id_: Hostlist.parse(text) for id_, text in packed.get("absent_from_windows", ())}
        stock = Stock.unpack(packed.get("pools", {}))
        flaps = Flaps.unpack(packed.get("flaps", []))
        for seq, event, _ in stored.records:
            place = f"event {seq}"
            before, drains = drains, drains.apply(event)
            flaps = flaps.apply(event, before, drains)
            if event.name in ("online", "offline"):
                ranks = IdSet.parse(event.context["idset"])
                online = online | ranks if event.name == "online" else online - ranks
        last_roster = packed.get("roster", {})
        running = online - IdSet([0]) - IdSet.parse(last_roster.get("removed", ""))
    except FAULTS as error:
        raise ValueError(f"{place} cannot be read: {error}") from None
    if lasting and same_run:
        roster = roster.keeping_ranks(old.hosts)
    elif lasting and running and not (renumber or last_roster.get("shut_down")):
        roster = _sparing(old, running, roster, table)
    move = mover(old, roster.given.nodes)
    for window in windows:
        if gone := old.hosts_of(window.ranks).without(roster.given.hosts):
            absent[window.id] = Hostlist.join([absent.get(window.id, Hostlist()), gone])
    return State(
        stored.reserved,
        roster,
        drains.moved(old, roster.given.nodes),
        online=move(online),
        windows=tuple(window._replace(ranks=move(window.ranks)) for window in windows),
        absent_from_windows=absent,
        next_window=packed.get("next_window", 1),
        stock=stock,
        flaps=flaps.moved(old, roster.given.nodes),
    )


def _sparing(old: Nodes, running: IdSet, roster: Roster, table: Hostlist) -> Roster:
    """A roster in which the brokers that outlived rank 0 keep their ranks, or else a refusal.

    A broker that loses its rank exits, and its jobs fail. `table` is bootstrap.hosts, from which
    brokers take their ranks. Hosts that joined are not in it, and can keep theirs by name.
    """
    nodes, were = roster.given.nodes, old.select(running)
    if nodes.select(running) == were:
        return roster
    dropped = were.hosts.minus(nodes.hosts)
    kept = roster.keeping_ranks(old.hosts_of(IdSet.below(running.last + 1)))
    if not dropped and kept.given.nodes.hosts_of(IdSet.below(len(table))) == table:
        return kept
    same = IdSet(rank for rank in running & nodes.ranks if nodes.host_of(rank) == old.host_of(rank))
    moved = old.hosts_of(running - same).minus(dropped)
    effects = [
        f"{verb} {brief(hosts)}"
        for verb, hosts in [("drop", dropped), ("renumber", moved)]
        if hosts
    ]
    raise OSError(
        errno.EBUSY,
        f"the config would {' and '.join(effects)}, where brokers and jobs may be running: "
        "put the hosts back as they were, and make the change with 'fluxres config reload' or "
        "after 'fluxres shutdown'. Or start once with --renumber, which ends those jobs",
    )
