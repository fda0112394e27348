"""`fluxres queue`: an admin stops a queue's jobs from starting, or from being submitted."""

from collections.abc import Callable, Sequence

from fluxres.broker.context import Context
from fluxres.broker.module import rpc
from fluxres.config.policy import QueuePolicy, Sizes
from fluxres.messages import jobs as msg
from fluxres.messages.policy import DescribeQueues, QueueRow, QueueRows
from fluxres.model.constraint import Constraint
from fluxres.model.errors import InputError, brief
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.reason import Reason
from fluxres.store.events import Record

MAX_REASON_CHARS = 1024

_RESTARTED = "Automatically stopped due to restart"  # Flux's words.


class Queues:
    """A queue's name is empty if the config has no `[queues]`."""

    def __init__(self, context: Context, jobs: Jobs, inventory: Inventory) -> None:
        self._config, self._jobs, self._inventory = context.config, jobs, inventory
        jobs.log.on_stored.append(self._on_stored)
        stops = self._config.site.config.get("job-manager", {}).get("stop-queues-on-restart")
        if stops and jobs.log.seq:
            for name in self._every_name().keys() - jobs.settings.stopped.keys():
                jobs.log.post(ev.QueueStart(False, _RESTARTED, name))

    def may_start(self, job: Job) -> bool:
        """Whether a job's state and its queue let it start."""
        if job.state is not State.SCHED or job.urgency == msg.HOLD:
            return False
        if job.attempts and str(job.id) in self._jobs.settings.cleanups:
            return False  # A scheduler can have only one grant for a job.
        return not self._jobs.settings.stopped or self._stopper(job.submission.queue) is None

    def _stopper(self, name: str) -> str | None:
        """The queue itself, or its parent, if that is stopped."""
        lineage = self._config.site.policy.lineage(name)
        return next((one for one in lineage if one in self._jobs.settings.stopped), None)

    def explain(self, job: Job) -> Reason | None:
        """None unless the job's queue is stopped."""
        if (name := self._stopper(job.submission.queue)) is None:
            return None
        why = _because(brief(self._jobs.settings.stopped[name], 200))
        return Reason(
            f"waits for {f'queue {name}' if name else 'the queue'}, which is stopped", why
        )

    def _on_stored(self, records: Sequence[Record]) -> None:
        if any(isinstance(record.event, ev.QueueStart) for record in records):
            for job in self._jobs.active.values():
                if job.state is State.SCHED:
                    self._jobs.review_soon(job)

    async def check_enabled(self, submission: ev.Submission) -> None:
        if (reason := self._jobs.settings.disabled.get(name := submission.queue)) is not None:
            why = _because(brief(reason, MAX_REASON_CHARS))
            raise InputError(f"job submission{f' to {name}' if name else ''} is disabled{why}")

    @rpc(msg.QueueStart)
    async def start(self, request: msg.QueueStart) -> None:
        if request.nocheckpoint:
            raise InputError("a queue's state is always stored: leave out --nocheckpoint")
        await self._set(request, lambda name: ev.QueueStart(request.start, request.reason, name))

    @rpc(msg.QueueEnable)
    async def enable(self, request: msg.QueueEnable) -> None:
        await self._set(request, lambda name: ev.QueueEnable(request.enable, request.reason, name))

    async def _set(
        self,
        request: msg.QueueStart | msg.QueueEnable,
        event_for: Callable[[str], ev.QueueStart | ev.QueueEnable],
    ) -> None:
        policy = self._config.site.policy
        if len(request.reason) > MAX_REASON_CHARS:
            raise InputError(f"the reason may have {MAX_REASON_CHARS} characters: shorten it")
        if not (request.name or request.all or "" in policy.queues):
            raise InputError(
                f"name a queue, of {brief(', '.join(policy.queues), 400)}, or use --all"
            )
        names = [policy.queue(request.name).name] if request.name else list(self._every_name())
        await self._jobs.log.submit(lambda draft: [draft.post(event_for(name)) for name in names])

    def _every_name(self) -> dict[str, None]:
        """A queue that has left the config may still have jobs."""
        with_jobs = (owner.queue for owner in self._jobs.log.state.owners)
        policy = self._config.site.policy
        return dict.fromkeys([*policy.queues, *([""] if policy.outside else []), *with_jobs])

    def _counts(self, name: str) -> tuple[int, int]:
        """The jobs that wait and that run, in a queue and its virtual queues, or else in all."""
        jobs, lineage = self._jobs, self._config.site.policy.lineage
        in_epilog = [one.job for one in jobs.settings.cleanups.values() if one.needs_epilog]
        if not name:
            running = len(jobs.running) + len(in_epilog)
            return len(jobs.active) - running, running
        active = sum(
            n for owner, n in jobs.log.state.owners.items() if name in lineage(owner.queue)
        )
        running = sum(
            name in lineage(job.submission.queue) for job in (*jobs.running.values(), *in_epilog)
        )
        return active - running, running

    def _named(self, name: str) -> str:
        return name and self._config.site.policy.queue(name).name

    @rpc(msg.QueueStatus, guests=True)
    def status(self, request: msg.QueueStatus) -> msg.QueueState:
        queue, settings = self._config.site.policy.queue(request.name), self._jobs.settings
        stopper, disable_reason = self._stopper(queue.name), settings.disabled.get(queue.name)
        state = msg.QueueState(disable_reason is None, stopper is None, *self._counts(queue.name))
        state.disable_reason, state.parent = disable_reason, queue.parent
        if stopper == queue.name:
            state.stop_reason = settings.stopped[queue.name]
        elif stopper:
            state.blocked, state.stop_reason = "parent", f"parent queue '{stopper}' is stopped"
        return state

    @rpc(msg.QueueList, guests=True)
    def list_(self, _: msg.QueueList) -> msg.QueueNames:
        return msg.QueueNames([name for name in self._config.site.policy.queues if name])

    @rpc(DescribeQueues, guests=True)
    async def describe(self, request: DescribeQueues) -> QueueRows:
        self._inventory.follow()
        await self._inventory.catch_up()
        policy = self._config.site.policy
        queues = [policy.queue(request.name)] if request.name else policy.queues.values()
        return QueueRows([self._row(queue) for queue in queues])

    def _row(self, queue: QueuePolicy) -> QueueRow:
        state, resources = self.status(msg.QueueStatus(queue.name)), self._inventory.schedulable
        ranks = Constraint("properties", queue.requires).ranks_in(resources)
        return QueueRow(
            name=queue.name,
            is_default=queue.name == self._config.site.policy.default_queue,
            parent=queue.parent,
            enable=state.enable,
            start=state.start,
            queued=state.queued,
            running=state.running,
            nodelist=str(resources.nodes.hosts_of(ranks)),
            nnodes=len(ranks),
            default_duration_s=queue.default_duration_s or None,
            max_duration_s=queue.max_duration_s or None,
            memory_per_core_bytes=queue.memory_per_core_bytes or None,
            least=_given(queue.least),
            most=_given(queue.most),
            is_restricted=queue.allowed is not None,
        )

    @rpc(msg.AllocQuery, guests=True)
    def alloc_query(self, _: msg.AllocQuery) -> msg.AllocCounts:
        waiting = [job for job in self._jobs.active.values() if job.state is State.SCHED]
        asked = sum(map(self.may_start, waiting))
        return msg.AllocCounts(len(waiting) - asked, asked, len(self._jobs.running))

    @rpc(msg.Drain)
    async def drain(self, request: msg.Drain) -> None:
        name = self._named(request.name)
        while any(self._counts(name)):
            await self._jobs.changed.wait()
        await self._jobs.settled()

    @rpc(msg.Idle)
    async def idle(self, request: msg.Idle) -> msg.Pending:
        name = self._named(request.name)
        while self._counts(name)[1]:
            await self._jobs.changed.wait()
        await self._jobs.settled()
        return msg.Pending(self._counts(name)[0])


def _because(reason: str) -> str:
    return f": {reason}" if reason else ""


def _given(sizes: Sizes) -> dict[str, int]:
    return {key: count for key, count in sizes._asdict().items() if count >= 0}
