"""What the results of health checks do to drains. No I/O and no clock.

A verdict is the check's fault, or empty for a pass.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from fluxres.config.health import Health
from fluxres.messages.resource import HEALTH, SICK
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource import drain, events
from fluxres.modules.resource.drain import Order
from fluxres.modules.resource.eventlog import Draft
from fluxres.modules.resource.health.schedule import absent, subjects
from fluxres.modules.resource.state import State

MAX_REWORDINGS = 3  # Of one drain's reason.
PASSED = "passed its check"  # The reason of the check's undrains.
# A reason that begins so is the latch, and is stored: a change would free the nodes that have it.
FLAPPING = "flapping: mend it, then run 'fluxres resource undrain'. Its check said: "


class Memory(NamedTuple):
    """What the drains do not tell. It is immutable, since a draft may fail to be stored."""

    rewordings: Mapping[int, int] = {}  # For each rank that was left drained.
    capped: IdSet = EMPTY  # Failing, and not drained.


def drained(state: State) -> IdSet:
    return state.drains.of_source(HEALTH)


def flapping(state: State) -> IdSet:
    held = state.drains.held_by(HEALTH, drained(state))
    return IdSet.union_of(ranks for one, ranks in held if one.reason.startswith(FLAPPING))


def room(cap: Callable[[int], int], state: State, lifted: IdSet = EMPTY) -> int:
    """How many more nodes may drain themselves, once the check has `lifted` some drains."""
    out = ((drained(state) - lifted) | state.drains.of_source(SICK)) & subjects(state)
    return max(0, cap(len(subjects(state))) - len(out))


def judge(
    draft: Draft,
    verdicts: Mapping[int, str],
    health: Health,
    memory: Memory,
    userid: int,
    proven: IdSet,
) -> Memory:
    """The cap protects only ranks in service: those that are `proven`, and that hold no drain."""
    state, away = draft.state, absent(draft.state)
    ranks = IdSet(verdicts) - away
    reason_of = {r: d.reason for d, held in state.drains.held_by(HEALTH, ranks) for r in held}
    rewordings = dict(memory.rewordings)
    passed, fallen, reasons = [], [], {}
    for rank in ranks:
        fault, reason = verdicts[rank], reason_of.get(rank)
        if reason is None:
            rewordings.pop(rank, None)
            fallen += [rank] if fault else []
        elif reason.startswith(FLAPPING):
            continue
        elif not fault:
            passed.append(rank)
            rewordings.pop(rank, None)
        elif fault != reason and (count := rewordings.get(rank, 0)) < MAX_REWORDINGS:
            reasons[rank], rewordings[rank] = fault, count + 1

    in_service = (IdSet(fallen) & proven) - state.drains.ranks
    unprotected = IdSet(fallen) - in_service
    left = room(health.cap, state, IdSet(passed)) - len(unprotected - state.drains.of_source(SICK))
    spared = in_service - in_service.head(max(0, left))
    for rank in IdSet(fallen) - spared:
        is_flapping = state.flaps.recent(rank, draft.now - health.flap_window_s) >= health.max_flaps
        reasons[rank], rewordings[rank] = FLAPPING * is_flapping + verdicts[rank], 0

    if passed:
        order = Order(IdSet(passed), userid, PASSED, "", HEALTH)
        drain.post(draft, events.Undrain, order, flap_window=health.flap_window_s)
    for reason, alike in by_text(reasons).items():
        drain.drain(draft, Order(alike, userid, reason, "overwrite", HEALTH))
    capped = (memory.capped - ranks - away) | spared
    if bool(capped) != bool(memory.capped):
        draft.post(events.HealthCap("reached" if capped else "cleared"))
    return Memory(rewordings, capped)


def unlatch(draft: Draft, ranks: IdSet, userid: int) -> None:
    """An admin says that these ranks are mended, so their flaps count from 0 again.

    The check's drains stay, and the next pass lifts them.
    """
    if not (ranks := ranks & drained(draft.state)):
        return
    draft.post(events.FlapsCleared(ranks, draft.state.nodelist(ranks), userid))
    for one, held in draft.state.drains.held_by(HEALTH, ranks):
        if one.reason.startswith(FLAPPING):
            fault = one.reason.removeprefix(FLAPPING)
            drain.drain(draft, Order(held, userid, fault, "overwrite", HEALTH))


def by_text(texts: Mapping[int, str]) -> dict[str, IdSet]:
    alike: dict[str, list[int]] = {}
    for rank in sorted(texts):
        alike.setdefault(texts[rank], []).append(rank)
    return {text: IdSet(ranks) for text, ranks in alike.items()}
