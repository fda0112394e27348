"""What is borrowed from a provider, and which of it is needed. No I/O."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

_FIRST_RETRY_S = 0.1


@dataclass(eq=False)
class Loan:
    claim: str  # Our name for it, which is on disk before the provider hears it.
    item: str = ""
    stage: Literal["asking", "setup", "ready", "ending"] = "asking"
    is_failing: bool = False  # Its last renewal did.
    is_owed: bool = False  # Whether the provider may think that we have it.


class Plan(NamedTuple):
    needed: set[Loan]  # Those that nobody holds, and that are kept for those who wait.
    wants_more: bool


def plan(
    loans: Iterable[Loan], held: Container[str], drained: Container[str], size: int, wanted: int
) -> Plan:
    """The oldest loans that work are needed first, so a trickle of jobs lets the rest go back.

    A drained item is kept while others are wanted, or the provider would lend the same again.
    """
    lent = [loan for loan in loans if loan.item]
    free = [loan for loan in lent if loan.item not in held and loan.stage != "ending"]
    good = [loan for loan in free if loan.item not in drained]
    good.sort(key=lambda loan: (loan.stage != "ready", loan.is_failing))
    count = max(0, min(wanted, size - sum(loan.item in held for loan in lent)))
    # A release that is under way must not hit the same item, lent anew.
    is_returning = any(loan.stage == "ending" and loan.item not in held for loan in lent)
    needed = good[:count] if len(good) >= count else free
    return Plan(set(needed), len(good) < count and len(lent) < size and not is_returning)


def back_off_s(failures: int, longest_s: float) -> float:
    return min(_FIRST_RETRY_S * 2.0 ** min(failures - 1, 32), longest_s)
