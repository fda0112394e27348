"""What is borrowed from a provider, and which of it is needed. No I/O."""

from collections.abc import Collection, Container
from dataclasses import dataclass
from typing import Literal, NamedTuple

_FIRST_RETRY_S = 0.1


@dataclass(eq=False)
class Loan:
    claim: str  # Our name for it, which is on disk before the provider hears it.
    item: str = ""
    stage: Literal["asking", "setup", "ready", "spoiled", "ending"] = "asking"
    is_owed: bool = False  # Whether the provider may think that we have it.
    is_failing: bool = False  # Whether the last try to acquire or renew it failed.


class Plan(NamedTuple):
    needed: set[Loan]  # Loans that nobody holds, and that are kept for the claims that wait.
    wants_more: bool


def plan(
    loans: Collection[Loan], held: Container[str], drained: Container[str], size: int, wanted: int
) -> Plan:
    """The oldest loans that work are needed first, so a trickle of jobs lets the rest go back.

    A drained item is kept while others are wanted, or the provider would lend the same again.
    An item whose set-up failed is kept too, until enough others are ready or none is left to try.
    """
    lent = [loan for loan in loans if loan.item]
    free = [loan for loan in lent if loan.item not in held and loan.stage in ("setup", "ready")]
    good = [loan for loan in free if loan.item not in drained]
    good.sort(key=lambda loan: (loan.stage != "ready", loan.is_failing))
    count = max(0, min(wanted, size - sum(loan.item in held for loan in lent)))
    # A release that is under way must not hit the same item, lent anew.
    is_returning = any(loan.stage == "ending" and loan.item not in held for loan in lent)
    needed = good[:count] if len(good) >= count else free
    has_room = len(good) < count and len(lent) < size
    is_dry = any(loan.stage == "asking" and loan.is_failing for loan in loans)
    if (has_room and not is_dry) or any(loan.stage == "setup" for loan in good[:count]):
        needed = [*needed, *(loan for loan in lent if loan.stage == "spoiled")]
    return Plan(set(needed), has_room and not is_returning)


def back_off_s(failures: int, longest_s: float) -> float:
    return min(_FIRST_RETRY_S * 2.0 ** min(failures - 1, 32), longest_s)
