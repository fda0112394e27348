"""What a roll does to its nodes and their drains. No I/O and no clock.

A roll's drains have the source `roll`, so it lifts nobody else's, and a plain undrain leaves its.
"""

import errno

from fluxres.messages import roll as messages
from fluxres.messages.resource import ADMIN, HEALTH, ROLL, VERIFY
from fluxres.messages.roll import Mode, Step
from fluxres.model.errors import brief, count_of
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource import drain, events
from fluxres.modules.resource.eventlog import Draft
from fluxres.modules.resource.health.schedule import set_aside
from fluxres.modules.resource.state import State
from fluxres.modules.resource.state.roll import Roll
from fluxres.store import jsontext
from fluxres.store.events import Json

_RANK_0 = IdSet([0])


def roll_of(state: State) -> Roll:
    if state.roll is None:
        raise OSError(errno.ENOENT, "there has been no roll: see 'fluxres resource roll --help'")
    return state.roll


def has_work(state: State) -> bool:
    return state.roll is not None and bool(not state.roll.is_over or state.drains.of_source(ROLL))


def start(draft: Draft, request: messages.Roll, ranks: IdSet, userid: int) -> None:
    """A roll that has stopped at a failure makes way for a new one. A paused one does not."""
    last = draft.state.roll
    if last and (not last.is_over or (last.mode == "paused" and last.at("queued"))):
        left = count_of(len(last.at("queued") | last.in_hand), "node")
        mend = "wait for it, or run 'fluxres resource roll --cancel'"
        raise OSError(errno.EBUSY, f"roll {last.id} has {left} to go: {mend}")
    event = events.RollStart(
        ranks,
        id=last.id + 1 if last else 1,
        nodelist=draft.state.nodelist(ranks),
        max=request.at_once(len(ranks)),
        deadline=request.deadline,
        reason=request.reason,
        by=request.by,
        userid=userid,
    )
    draft.post(event, None, jsontext.to_builtins(request.work))  # Guests read no attachment.


def steer(draft: Draft, mode: Mode, userid: int, by: str) -> None:
    roll = roll_of(draft.state)
    if roll.mode == "canceled" or not (roll.at("queued") | roll.in_hand):
        how = "was canceled" if roll.mode == "canceled" else "has ended"
        raise OSError(errno.ESRCH, f"roll {roll.id} {how}: start a new one")
    if mode != roll.mode:
        draft.post(events.RollMode(roll.id, mode, userid, by))
        _give_back_unless_active(draft)


def advance(draft: Draft, busy: IdSet, *, skips_offline: bool) -> None:
    """Drain more nodes if there is room: idle ones first, and rank 0 last and alone."""
    state, roll = draft.state, roll_of(draft.state)
    # A host that had no rank when its turn ended, or its roll, still holds the drain.
    _undrain(draft, state.drains.of_source(ROLL) - roll.in_hand)
    _post(draft, roll.at("queued", "draining") & state.removed, "skipped", "it was removed")
    overruled = roll.at("draining") - state.drains.of_source(ROLL) - state.removed
    _post(draft, overruled, "skipped", "its drain was overruled")
    if skips_offline:
        _post(draft, roll_of(draft.state).at("draining") - state.online, "queued")
    if (roll := roll_of(draft.state)).mode != "active":
        return
    ready, room = roll.at("queued") & state.online, roll.max - len(roll.in_hand)
    if ready - _RANK_0 or roll.in_hand:
        ready -= _RANK_0
    if skips_offline and not (ready or roll.in_hand):
        _post(draft, roll.at("queued"), "skipped", "it was offline")
    idle = (ready - busy - state.torpid).head(max(room, 0))
    if chosen := idle | (ready - idle).head(max(room - len(idle), 0)):
        _post(draft, chosen, "draining")
        reason = f"roll {roll.id}: {roll.reason}" if roll.reason else f"roll {roll.id}"
        order = drain.Order(chosen, roll.userid, reason, "", ROLL, roll.by, roll.deadline_s)
        drain.post(draft, events.Drain, order, **order.timers(draft.now))


def begin(draft: Draft, rank: int, token: str) -> bool:
    """Whether the work may begin on a rank that was found empty."""
    ranks = IdSet([rank]) & roll_of(draft.state).at("draining") & draft.state.drains.of_source(ROLL)
    _post(draft, ranks, "running", attachment={"token": token})
    return bool(ranks)


def is_back(state: State, rank: int) -> bool:
    """Whether it is online, and has been verified and checked. Maintenance defers the check."""
    return rank in state.online - state.torpid - (state.pending - set_aside(state))


def new_fault(state: State, rank: int, since: float) -> str:
    """What verification or the health check has found since that time."""
    for source, name in [(VERIFY, "verification"), (HEALTH, "its health check")]:
        if any(one.timestamp >= since for one, _ in state.drains.held_by(source, IdSet([rank]))):
            return f"it failed {name} afterwards"
    return ""


def finish(draft: Draft, rank: int, fault: str, output: str, *, is_untouched: bool) -> None:
    """A node that has failed stays out, by a drain that a plain undrain lifts."""
    roll, ranks = roll_of(draft.state), IdSet([rank])
    if fault and not is_untouched:
        reason = f"roll {roll.id} failed: {brief(fault, 400)}"
        order = drain.Order(ranks, roll.userid, reason, "update", ADMIN, roll.by)
        drain.post(
            draft, events.Drain, order, separate=bool(draft.state.drains.held_by(ADMIN, ranks))
        )
    _post(draft, ranks, "failed" if fault else "done", fault, {"output": output} if fault else None)
    _give_back_unless_active(draft)


def _give_back_unless_active(draft: Draft) -> None:
    if (roll := roll_of(draft.state)).mode != "active":
        _post(draft, roll.at("draining"), "queued")


def _post(
    draft: Draft, ranks: IdSet, step: Step, reason: str = "", attachment: Json | None = None
) -> None:
    if ranks:
        id_, nodelist = roll_of(draft.state).id, draft.state.nodelist(ranks)
        draft.post(events.RollStep(ranks, id_, nodelist, step, reason), None, attachment)
        _undrain(draft, EMPTY if step in ("draining", "running") else ranks)


def _undrain(draft: Draft, ranks: IdSet) -> None:
    if ranks := ranks & draft.state.drains.of_source(ROLL):
        roll = roll_of(draft.state)
        drain.post(draft, events.Undrain, drain.Order(ranks, roll.userid, source=ROLL, by=roll.by))
