"""What exec modules ask of each other. `fluxres.messages.exec` has what others ask of them."""

from fluxres.messages.exec import Finished, Key, Moved, Raised, Start, Started, TaskFailed
from fluxres.model.idset import EMPTY, IdSet
from fluxres.wire.typed import Rpc, Strict, Struct


class Progress(Struct, omit_defaults=True):
    """How far a run has come on some ranks. Each member is set once, but for `moved`."""

    started: Started | None = None
    moved: Moved | None = None
    task_failed: TaskFailed | None = None
    raised: Raised | None = None
    finished: Finished | None = None
    endpoint: tuple[str, ...] = ()  # Where the first shell listens for the others.


class Watch(Rpc[Progress]):
    """All that is wanted of a run on `ranks`, which lie at or below the rank that is asked.

    The stream ends with the run's end on those ranks. To change what is wanted, or after a break,
    the parent opens a new stream. So no order can be lost on the way, and none needs an answer.
    """

    topic = "exec.watch"
    key: Key
    ranks: IdSet
    start: Start | None = None  # None once the run must end.
    resume: bool = False  # Whether the ranks may have been asked before.
    expiration: float = 0.0  # By rank 0's clock, or 0.
    time_left_s: float = 0.0  # The same from now, since the clocks of nodes differ.
    signals: tuple[tuple[float, int], ...] = ()  # The latest, each after a number that names it.
    is_instance: bool = False  # Whether its tasks are brokers, which may leave one by one.
    spare: IdSet = EMPTY  # The ranks whose failure is not the run's.
    endpoint: tuple[str, ...] = ()


class Release(Rpc[None]):
    """These runs' ends are on disk, so their ranks may forget them."""

    topic = "exec.release"
    runs: list[tuple[Key, IdSet]]


class Age(Struct):
    age_s: float | None  # None if that is not known, or the run is not wanted on the rank.


class AskAge(Rpc[Age]):
    """To rank 0, from a rank that has not heard of a run: how long ago was it allocated?"""

    topic = "exec.age"
    key: Key
    rank: int


class HeldRun(Strict):
    key: Key
    name: str
    is_alive: bool


class Unwanted(Struct):
    keys: list[Key]
    may_be_wanted_again: bool = False  # A crash of rank 0 could undo the end of one of them.


class Audit(Rpc[Unwanted]):
    """To rank 0: which of the runs that this rank holds does the job manager not want there?"""

    topic = "exec.audit"
    rank: int
    runs: list[HeldRun]
