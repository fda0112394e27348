"""The latest roll, and the step at which each of its nodes is. Only events change it."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from fluxres.messages.roll import Mode, Problem, Step, Work
from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.setops import mover
from fluxres.modules.resource import events
from fluxres.store import jsontext
from fluxres.store.events import Record

K = TypeVar("K")

MAX_OUTPUTS = 20  # The output of later failures is only in the eventlog.


class Attempt(Struct, frozen=True):
    token: str  # Of the broker that was given the work.
    began: float


class Roll(Struct, frozen=True):
    id: int
    work: Work
    max: int
    deadline_s: float | None
    reason: str
    userid: int
    by: str
    steps: dict[Step, IdSet]
    mode: Mode = "active"
    attempts: tuple[tuple[Attempt, IdSet], ...] = ()  # Of the ranks at the step `running`.
    problems: tuple[Problem, ...] = ()

    @classmethod
    def begun_by(cls, event: events.RollStart, record: Record) -> "Roll":
        work = jsontext.from_builtins(record.attachment, Work)
        who = event.reason, event.userid, event.by
        return cls(event.id, work, event.max, event.deadline, *who, {"queued": event.idset})

    def at(self, *steps: Step) -> IdSet:
        return IdSet.union_of(self.steps.get(step, EMPTY) for step in steps)

    @property
    def in_hand(self) -> IdSet:
        return self.at("draining", "running")

    @property
    def is_over(self) -> bool:
        return not (self.in_hand or (self.mode == "active" and self.at("queued")))

    def after_step(self, event: events.RollStep, record: Record) -> "Roll":
        ranks, roll = event.idset, self
        steps = rankmap.group([*_less(self.steps, ranks), (event.step, ranks)])
        attempts = _less(dict(self.attempts), ranks)
        if event.step == "running":
            attempts.append((Attempt((record.attachment or {})["token"], record.timestamp), ranks))
        if event.reason:
            output = (record.attachment or {}).get("output", "")
            roll = roll._with(Problem(ranks, event.reason, output))
        mode = "stopped" if event.step == "failed" and self.mode == "active" else self.mode
        return replace(roll, steps=steps, attempts=tuple(attempts), mode=mode)

    def _with(self, new: Problem) -> "Roll":
        output = new.output if len(self.problems) < MAX_OUTPUTS else ""
        pairs = [((old.reason, old.output), old.ranks) for old in self.problems]
        alike = rankmap.group([*pairs, ((new.reason, output), new.ranks)])
        return replace(self, problems=tuple(Problem(ranks, *why) for why, ranks in alike.items()))

    def moved(self, old: Nodes, new: Nodes) -> "Roll":
        """The same steps for the same hosts. A host that has no rank in `new` leaves the roll."""
        move = mover(old, new)
        return replace(
            self,
            steps=rankmap.group((step, move(ranks)) for step, ranks in self.steps.items()),
            attempts=tuple((attempt, move(ranks)) for attempt, ranks in self.attempts),
            problems=tuple(replace(one, ranks=move(one.ranks)) for one in self.problems),
        )


def _less(by_key: Mapping[K, IdSet], ranks: IdSet) -> list[tuple[K, IdSet]]:
    return [(key, rest) for key, held in by_key.items() if (rest := held - ranks)]
