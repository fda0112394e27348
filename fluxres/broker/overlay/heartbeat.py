"""When a broker beats, and when it reports a change of membership. The time is an input."""

MERGE_S = 0.002  # Changes that come this close together always travel as one.
MAX_HOLD_S = 1.5
MAX_JOIN_HOLD_S = 0.2

_FIRST_HOLD_S = 0.01
_HOLD_PER_JOIN_S = 0.0005


def until_beat_s(now: float, period_s: float) -> float:
    """Beats fall on multiples of their period, so that an idle broker wakes once for them all."""
    return (round(now / period_s) + 1) * period_s - now


class Pace:
    """A first loss or join is told at once. The more ranks follow, the longer news is gathered."""

    def __init__(self) -> None:
        self._lost = self._joined = 0  # In this burst.
        self._lost_at = self._joined_at = self._held_until = float("-inf")

    def delay_s(self, now: float) -> float:
        return max(MERGE_S, self._held_until - now)

    def on_loss(self, count: int, now: float) -> None:
        """A report has told that `count` ranks left."""
        is_same_burst = now - self._lost_at <= 2 * MAX_HOLD_S
        self._lost, self._lost_at = count + (self._lost if is_same_burst else 0), now
        self._held_until = now + min(MAX_HOLD_S, _FIRST_HOLD_S * self._lost**2)

    def on_join(self, count: int, now: float) -> None:
        """Each report is an event on disk, which a cluster's boot need not have for every node."""
        is_same_burst = now - self._joined_at <= 2 * MAX_JOIN_HOLD_S
        self._joined, self._joined_at = count + (self._joined if is_same_burst else 0), now
        hold_s = min(MAX_JOIN_HOLD_S, _HOLD_PER_JOIN_S * self._joined)
        self._held_until = max(self._held_until, now + hold_s)
