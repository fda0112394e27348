"""Gives the jobs of a replay their priority from fair share and age, as an instance would."""

from collections.abc import Callable
from typing import NamedTuple

from fluxres.model.fairshare import Member, Weights, decayed, standings, usage_of
from fluxres.sched.harness import Harness, Run
from fluxres.sched.plugin import Scheduler
from fluxres.sched.queue import Job
from fluxres.sched.replay.workload import Entry

PERIOD_S = 900.0
"""Priorities are worked out anew this often while jobs wait. An instance does so each second."""


class Rules(NamedTuple):
    weights: Weights = Weights()
    account_shares: Callable[[str], float] = lambda _: 1.0
    user_shares: Callable[[int], float] = lambda _: 1.0


class FairShare:
    def __init__(self, rules: Rules, entries: list[Entry]) -> None:
        self._weights, self._shares, self._entries = rules.weights, rules[1:], entries
        self._usage: dict[Member, float] = {}
        self._factors: dict[Member, float] = {}
        self._priorities: dict[int, int] = {}  # Of the waiting jobs.
        self.updated_at = 0.0

    def priority_of(self, job: Job, now: float) -> int:
        """`job` is as the log has it, with its urgency for a priority."""
        factor = self._factors.get(self._member(job), 1.0)
        return self._weights.priority(job.priority, factor, now - job.t_submit)

    def _member(self, job: Job) -> Member:
        return Member(self._entries[job.id - 1].account, job.userid)

    def update(self, harness: Harness, plugin: Scheduler, ended: list[Run]) -> None:
        """`ended` has the runs that have ended since the last update."""
        now, weights, state = harness.now, self._weights, plugin._sched_state
        since, half_life_s = self.updated_at, weights.half_life_s
        kept = decayed(1.0, now - since, half_life_s)
        usage = {member: used * kept for member, used in self._usage.items()}
        spans = [(run.job, run.placement, run.t_start, run.t_end) for run in ended]
        spans += [(state.running_jobs[i], p, p.starttime, now) for i, p in state.running.items()]
        for job, held, start, end in spans:
            cores = held.ncores + weights.cores_per_gpu * held.ngpus
            used = usage_of(cores, end - max(start, since), half_life_s)
            member = self._member(job)
            usage[member] = usage.get(member, 0.0) + decayed(used, now - end, half_life_s)
        waiting = [self._entries[id_ - 1].job for id_ in harness.queued]
        found = standings(usage, set(map(self._member, waiting)), *self._shares)
        self._usage = {member: used for member, used in usage.items() if member in found}
        self._factors = {member: standing.factor for member, standing in found.items()}
        before, self.updated_at = self._priorities, now
        self._priorities = {job.id: self.priority_of(job, now) for job in waiting}
        for id_, priority in self._priorities.items():
            if before.get(id_) != priority:
                harness.prioritize(id_, priority)
