"""A job's priority: its urgency, and under fair share also its user's standing and its age."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from fluxres.broker.context import Context
from fluxres.broker.module import Request, rpc
from fluxres.messages.jobs import EXPEDITE
from fluxres.messages.policy import ExplainPriority, Factor, PriorityFacts, Share
from fluxres.model import fairshare
from fluxres.model.errors import InputError
from fluxres.model.fairshare import Member, Standing
from fluxres.model.priority import MAX_PRIORITY
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs

_PERIOD_S = 1.0


class Priorities:
    def __init__(self, context: Context, jobs: Jobs, access: Access) -> None:
        self._access = access
        self._config, self._clock, self._jobs = context.config, context.clock, jobs
        self._standings: dict[Member, Standing] = {}
        self._now = self._clock.time()  # Ages are as of this time too, until the next period.

    def priority_of(self, job: Job) -> int:
        """Without fair share it is the urgency, as in Flux. `expedite` comes before all."""
        if job.urgency == EXPEDITE:
            return MAX_PRIORITY
        if (weights := self._config.site.policy.weights) is None:
            return job.urgency
        return weights.priority(job.urgency, self._standing(job).factor, self._now - job.t_submit)

    def review(self, is_asked_for: Callable[[Job], bool], job: Job) -> None:
        """Only a job that the scheduler is asked for has its priority kept up to date."""
        if job.state is State.DEPEND and not job.dependencies:
            self._jobs.post(job, ev.Depend())
        waits = job.state in (State.PRIORITY, State.SCHED)
        is_due = waits and (job.priority is None or is_asked_for(job))
        if is_due and (priority := self.priority_of(job)) != job.priority:
            self._jobs.post(job, ev.Priority(priority))

    async def run(self, on_change: Callable[[], None]) -> None:
        while True:
            weights, counting = self._config.site.policy.weights, ev.CountUsage()
            if weights:
                counting = ev.CountUsage(weights.half_life_s, weights.cores_per_gpu)
            if counting != self._jobs.settings.counting:
                self._jobs.log.post(counting)
            if weights is None:
                await self._config.reloaded.wait()
                continue
            self._standings = {}
            on_change()
            await asyncio.sleep(_PERIOD_S)

    def _member(self, account: str, userid: int) -> Member:
        """A bank that is no account is a mere label."""
        return Member(account if account in self._config.site.policy.accounts else "", userid)

    def _standing(self, job: Job) -> Standing:
        if (member := self._member(job.submission.account, job.userid)) not in self._standings:
            self._work_out()
        return self._standings[member]

    def _work_out(self) -> None:
        jobs, policy, usage = (
            self._jobs,
            self._config.site.policy,
            defaultdict[Member, float](float),
        )
        counting, now = jobs.settings.counting, self._clock.time()
        if counting.half_life_s:
            for account, users in jobs.settings.usage.items():
                for userid, (used, when) in users.items():
                    left = fairshare.decayed(used, now - when, counting.half_life_s)
                    usage[self._member(account, int(userid))] += left
            for job in jobs.running.values():
                member = self._member(job.submission.account, job.userid)
                usage[member] += counting.usage_of(job.attempts[-1].sizes, now)
        self._now = now
        self._standings = fairshare.standings(
            usage,
            [self._member(owner.account, owner.userid) for owner in jobs.log.state.owners],
            lambda name: policy.accounts[name].shares,
            lambda userid: policy.user(userid).shares,
        )

    @rpc(ExplainPriority, guests=True)
    async def explain(self, explain: ExplainPriority, request: Request) -> PriorityFacts:
        if (
            job := await self._jobs.find_active(
                (await self._access.find_listed(explain.id, request)).id
            )
        ).state > State.SCHED:
            raise InputError(f"job {job.id} has started: only a job that waits has a priority")
        facts = PriorityFacts(job.id, self.priority_of(job), job.urgency, job.userid)
        if weights := self._config.site.policy.weights:
            standing, age_s = self._standing(job), max(self._now - job.t_submit, 0.0)
            facts.account = self._member(job.submission.account, job.userid).account
            facts.weight, facts.age_s = weights.weight(standing.factor, age_s), age_s
            facts.fairshare = Factor(standing.factor, weights.fairshare)
            facts.age = Factor(weights.age_factor(age_s), weights.age)
            facts.of_user = Share(standing.share, standing.usage)
            if facts.account:
                facts.of_account = Share(standing.account_share, standing.account_usage)
        return facts
