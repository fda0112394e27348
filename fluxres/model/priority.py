"""A job's priority (RFC 21), as its urgency and a weight among the jobs of that urgency.

The urgency has the high bits, so a scheduler that only sorts by priority keeps it strict. A
priority that is too small to have those bits is a plain urgency, as in Flux.
"""

MAX_PRIORITY = 2**32 - 1
NEUTRAL_WEIGHT = 0.5

_WEIGHT_BITS = 27
_FULL_WEIGHT = (1 << _WEIGHT_BITS) - 1


def priority_of(urgency: int, weight: float) -> int:
    """`weight` is from 0 to 1. A job that is held, with an urgency of 0, has the priority 0."""
    return urgency and urgency << _WEIGHT_BITS | round(min(max(weight, 0), 1) * _FULL_WEIGHT)


def has_weight(priority: int) -> bool:
    return priority > _FULL_WEIGHT


def split_priority(priority: int) -> tuple[int, float]:
    """The urgency and the weight."""
    if priority <= _FULL_WEIGHT:
        return priority, NEUTRAL_WEIGHT
    return priority >> _WEIGHT_BITS, (priority & _FULL_WEIGHT) / _FULL_WEIGHT
