"""Which ranks are to run their health check now, and which are pending until they have. No I/O."""

from fluxres.messages.resource import MAINTENANCE
from fluxres.model.hosttext import MAX_HOSTS
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource.state import State

MAX_TURNS = 64
EVERYONE = IdSet.below(MAX_HOSTS)


def turns(size: int) -> int:
    """How many a period has."""
    return min(size, MAX_TURNS)


def subjects(state: State) -> IdSet:
    """The ranks that the check is for."""
    return (state.ranks & IdSet.below(state.inventory.targets.brokers)) - state.excluded


def set_aside(state: State) -> IdSet:
    """The ranks that are in maintenance or excluded. They must pass before they serve again."""
    return state.drains.of_source(MAINTENANCE) | state.excluded


def absent(state: State) -> IdSet:
    """The ranks that cannot be checked now. To the schedule, they have left."""
    return state.nodes.ranks - ((subjects(state) & state.online) - set_aside(state))


class Schedule:
    def __init__(self, unchecked: IdSet) -> None:
        self.unchecked = unchecked  # Since they joined, or were last set aside.
        self.busy = EMPTY  # Started, and not yet judged.
        self.due, self._turns_taken = EVERYONE, 0

    def on_left(self, ranks: IdSet) -> None:
        self.unchecked |= ranks
        self.busy -= ranks

    def turn(self, size: int) -> None:
        """The next block of ranks falls due. Neighbours go together, which keeps events short."""
        count = turns(size)
        place, self._turns_taken = self._turns_taken % count, self._turns_taken + 1
        block = IdSet.from_ranges([(place * size // count, (place + 1) * size // count - 1)])
        self.due |= block - self.busy

    def hasten(self, ranks: IdSet) -> None:
        """These ranks fall due now. One whose check is running gets another after it."""
        self.due |= ranks

    def start(self, state: State, at_most: int) -> IdSet:
        ready = state.online - state.torpid - absent(state) - self.busy
        ranks = (ready & (self.due | self.unchecked)).head(at_most)
        self.busy, self.due = self.busy | ranks, self.due - ranks
        return ranks

    def on_judged(self, ranks: IdSet) -> None:
        self.unchecked -= ranks
        self.busy -= ranks
