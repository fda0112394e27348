"""When a change of membership is reported. A pure state machine: the time is an input."""

MERGE_S = 0.002  # Changes that come this close together always travel as one.
MAX_HOLD_S = 1.5

_FIRST_HOLD_S = 0.01


class Pace:
    """A first loss is told at once. The more ranks follow it, the longer news is gathered."""

    def __init__(self) -> None:
        self._lost = 0  # In this burst.
        self._lost_at = self._held_until = float("-inf")

    def delay_s(self, now: float) -> float:
        return max(MERGE_S, self._held_until - now)

    def on_loss(self, count: int, now: float) -> None:
        """A report has told that `count` ranks left."""
        is_same_burst = now - self._lost_at <= 2 * MAX_HOLD_S
        self._lost, self._lost_at = count + (self._lost if is_same_burst else 0), now
        self._held_until = now + min(MAX_HOLD_S, _FIRST_HOLD_S * self._lost**2)
