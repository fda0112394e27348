"""Has the exec module run the tasks of the jobs in RUN, and posts what it reports."""

import asyncio
import json
import math
from collections import deque
from dataclasses import dataclass

from fluxres.broker.context import Context
from fluxres.client.reconnect import Retry
from fluxres.config.jobs import job_settings
from fluxres.messages import exec as msg
from fluxres.model.errors import brief, describe
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import name_ranks
from fluxres.model.pools import environment_of
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.job import Attempt, Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.shared_output import SharedOutputs
from fluxres.store.events import Record
from fluxres.wire.message import Json

_FORGET_EVERY_S = 0.25


def key_of(job: Job, attempt: Attempt) -> msg.Key:
    return job.id, attempt.allocation.starttime


@dataclass(eq=False, slots=True)
class _Run:
    """What the exec module has been told about a job's running attempt."""

    job: Job
    attempt: Attempt
    is_stored: bool = False  # Tasks must not start before this, or a restart could run them again.
    may_have_begun: bool = False
    is_sent: bool = False  # This and the next two tell of the exec module's present session.
    is_canceled: bool = False
    expiration: float = 0.0
    must_end: bool = False  # For the brokers of a held job, which end before the job does.
    is_over: bool = False  # The run has concluded. A held job goes on after that.
    abandoned: IdSet = EMPTY
    environment: str = ""  # JSON, for a held job's brokers. It has their key: never store it.
    signed: str = ""  # Their command and that environment, as a guest has signed them.

    @property
    def key(self) -> msg.Key:
        return key_of(self.job, self.attempt)


class Runs:
    def __init__(self, context: Context, jobs: Jobs, blobs: Blobs) -> None:
        self._client, self._config, self._log = context.client, context.config, context.log
        self._jobs, self._blobs, self._outputs = jobs, blobs, SharedOutputs(jobs)
        self._runs: dict[int, _Run] = {}
        self._unsent: deque[_Run] = deque()
        self._orders: list[msg.Order] = []
        self._finished: list[msg.Key] = []  # The exec module keeps these until they are on disk.
        self._has_session = self._is_prepared = False
        self._has_orders, self._has_finished = asyncio.Event(), asyncio.Event()
        for job in jobs.running.values():
            if (run := self._run_of(job)) and not job.is_in_prolog:
                run.is_stored = run.may_have_begun = True
        jobs.when_stored([ev.Alloc, ev.Realloc, ev.PrologFinish, ev.Launch], self._on_stored)

    async def prepare(self, submission: ev.Submission) -> None:
        """Tasks are to come, so the shells can get ready while the scheduler does."""
        if submission.mode != ev.HELD and not self._is_prepared:
            self._is_prepared = True
            self._client.notify(msg.Prepare())

    def _run_of(self, job: Job) -> _Run | None:
        """A held job has a run only once it has launched brokers."""
        attempt = job.running
        if attempt is None or (job.submission.mode == ev.HELD and attempt.brokers is None):
            return None
        if (run := self._runs.get(job.id)) is None or run.attempt is not attempt:
            run = self._runs[job.id] = _Run(job, attempt)
        return run

    def _on_stored(self, record: Record) -> None:
        job = self._jobs.running.get(record.subject or 0)
        run = self._run_of(job) if job else None
        is_earlier = run and record.timestamp < run.attempt.allocation.starttime
        if run and not (run.is_stored or is_earlier or run.attempt.is_in_prolog):
            run.is_stored = True
            self._send_soon(run)

    def review(self, job: Job) -> None:
        if (run := self._run_of(job)) is None:
            self._runs.pop(job.id, None)
        elif run.is_sent:
            self._send_changes(run)
        elif (job.ending or run.must_end) and not (run.may_have_begun or job.is_in_prolog):
            self._conclude(run, ev.Outcome())

    def is_waiting_for_store(self, job: Job) -> bool:
        return (run := self._runs.get(job.id)) is not None and not run.is_stored

    def has_tasks(self, job: Job) -> bool:
        return (
            (run := self._runs.get(job.id)) is not None and run.may_have_begun and not run.is_over
        )

    def launch(self, job: Job, command: list[str], environment: Json, signed: str) -> None:
        self._jobs.post(job, ev.Launch(command))
        if run := self._run_of(job):
            run.environment, run.signed = json.dumps(environment), signed

    def end_brokers(self, job: Job) -> None:
        if run := self._run_of(job):
            run.must_end = True
            self._jobs.review_soon(job)

    def has_sent_orders(self, job: Job) -> bool:
        """Whether the exec module has been told all that there is to tell of the job."""
        return (run := self._runs.get(job.id)) is None or (run.is_sent and not self._orders)

    def signal(self, job: Job, number: int) -> None:
        if run := self._run_of(job):
            self._order(msg.Signal(run.key, number))

    def abandon(self, job: Job, ranks: IdSet) -> None:
        """These ranks are lost: the run is to finish without them."""
        if (run := self._run_of(job)) and not ranks <= run.abandoned:
            run.abandoned |= ranks
            if run.is_sent:
                self._order(msg.Abandon(run.key, run.abandoned))

    def _send_soon(self, run: _Run | None) -> None:
        if run:
            self._unsent.append(run)
            self._has_orders.set()

    def _order(self, order: msg.Order) -> None:
        self._orders.append(order)
        self._has_orders.set()

    def _send_changes(self, run: _Run) -> None:
        if (run.job.ending or run.must_end) and not run.is_canceled:
            run.is_canceled = True
            self._order(msg.Cancel(run.key, run.job.ending.note if run.job.ending else ""))
        if run.expiration != run.attempt.allocation.expiration:
            run.expiration = run.attempt.allocation.expiration
            self._order(msg.Extend(run.key, run.expiration))

    async def follow(self) -> None:
        """Keep a session with the exec module. Each new one is told of every run again."""
        retry = Retry(give_up_s=math.inf)
        while True:
            keys = [*(run.key for run in self._runs.values()), *self._finished]
            try:
                async with retry, self._client.call_stream(msg.Follow(keys)) as responses:
                    async for response in responses:
                        if not self._has_session:
                            self._begin_session()
                        for report in response.reports:
                            self._on_report(report)
                    await asyncio.sleep(_FORGET_EVERY_S)  # It has ended the session.
            finally:
                self._has_session = False

    def _begin_session(self) -> None:
        self._has_session = True
        for run in self._runs.values():
            run.is_sent = run.is_canceled = False
            self._send_soon(run)
        self._has_orders.set()

    async def send_orders(self) -> None:
        """All the orders that are due go in one request."""
        while True:
            await self._has_orders.wait()
            self._has_orders.clear()
            size_bytes = 0
            while self._has_session and self._unsent and size_bytes < 2**18:
                size_bytes += await self._start(self._unsent.popleft())
            if self._has_session and self._orders:
                orders, self._orders = self._orders, []
                self._client.notify(msg.Orders(orders))
            if self._has_session and self._unsent:
                self._has_orders.set()
                await asyncio.sleep(0)

    async def _start(self, run: _Run) -> int:
        """Returns the size of the order."""
        job, submission = run.job, run.job.submission
        try:
            jobspec = await self._blobs.read(submission.jobspec)
            environment = run.environment or await self._blobs.read(submission.environment)
            signed = run.signed
            if submission.signed and not run.attempt.brokers:
                signed = await self._blobs.read(submission.signed)
        except OSError as error:
            lifecycle.fail(self._jobs, job, "exec", describe(error))
            if self._runs.get(job.id) is run and job.running:
                self._conclude(run, ev.Outcome())
            return 0
        is_due = job.running is run.attempt and run.is_stored and not (run.is_sent or run.is_over)
        if not is_due or not (run.may_have_begun or (not job.ending and self._outputs.admit(job))):
            return 0
        if run.attempt.brokers:
            jobspec = _with_command(jobspec, run.attempt.brokers)
        outputs = [attempt.output for attempt in job.attempts[:-1] if attempt.output]
        r = run.attempt.allocation.R or {}
        if not run.may_have_begun:
            r = _with_its_expiration(run.attempt.allocation)
        start = msg.Start(
            run.key,
            r,
            jobspec,
            environment,
            userid=job.userid,
            name=job.name,
            cc=job.cc,
            array_id=0 if job.cc is None else job.submission.first_id,
            item=job.item,
            attempt=len(job.attempts),
            variables=environment_of(job.lease.to_json()) if job.lease else {},
            attached=submission.mode != ev.DETACHED or submission.keep,
            keep=submission.keep,
            stdin=submission.stdin,
            default_grace_s=job_settings(self._config.site.config).grace_s,
            append=bool(outputs) or submission.appends or self._outputs.is_opened(job),
            default_path=outputs[-1].default_path if outputs else "",
            brokers=run.attempt.brokers is not None,
            is_guests=submission.is_guests,
            signed=signed,
            resume=run.may_have_begun,
        )
        self._orders.append(start)
        run.is_sent = run.may_have_begun = True
        run.expiration = r["execution"].get("expiration", 0.0)
        self._send_changes(run)
        if run.abandoned:
            self._order(msg.Abandon(run.key, run.abandoned))
        return len(jobspec) + len(environment) + len(signed)

    def _on_report(self, report: msg.Report) -> None:
        if isinstance(report, msg.Leftover):
            text = "killed job %s (%s) on %s, which the job log does not have as running"
            self._log.warning(text, report.key[0], brief(report.name), name_ranks(report.ranks))
            return
        run = self._runs.get(report.key[0])
        if run is None or run.key != report.key or run.job.running is None or run.is_over:
            return
        job, attempt, post = run.job, run.attempt, self._jobs.post
        when = max(report.time, attempt.allocation.starttime)  # The node's clock may be behind.
        match report:
            case msg.Started() if not attempt.has_started:
                output = ev.Output(report.rank, report.output, report.error, report.default_path)
                post(job, ev.Restart() if job.has_started else ev.Start(), output, timestamp=when)
                self._on_output_opened(job)
            case msg.Moved() if (
                attempt.output and attempt.output.default_path != report.default_path
            ):
                post(job, ev.OutputMoved(report.default_path), timestamp=when)
            case msg.TaskFailed() if attempt.first_failure is None and not attempt.brokers:
                failure = report.task, report.rank, report.host, report.wait_status
                post(job, ev.TaskFailed(*failure), timestamp=when)
            case msg.Raised():
                cause = ev.JobException(report.type, 0, report.note, wait_status=report.wait_status)
                lifecycle.end_early(self._jobs, job, cause, when)
            case msg.Finished():
                usage = report.peak_memory_bytes, report.cpu_s
                outcome = ev.Outcome(
                    report.wait_status, report.status, *usage, str(report.unconfirmed)
                )
                self._conclude(run, outcome, when)

    def _on_output_opened(self, job: Job) -> None:
        for waiting in self._outputs.open(job):
            self._send_soon(self._runs.get(waiting.id))

    def _conclude(self, run: _Run, outcome: ev.Outcome, when: float | None = None) -> None:
        if run.is_over:
            return
        run.is_over = True
        if run.may_have_begun:
            self._on_output_opened(run.job)
            self._finished.append(run.key)
            self._has_finished.set()
        if run.attempt.brokers:  # A held job ends when its holder says so.
            self._jobs.review_soon(run.job)
        else:
            lifecycle.conclude(self._jobs, run.job, outcome, when)

    async def forget_finished(self) -> None:
        while True:
            await self._has_finished.wait()
            await asyncio.sleep(_FORGET_EVERY_S)
            self._has_finished.clear()
            count = len(self._finished)
            await self._jobs.log.stored()
            for key in self._finished[:count]:
                self._order(msg.Forget(key))
            del self._finished[:count]


def _with_its_expiration(allocation: ev.Allocation) -> Json:
    """R, with its times moved by as long as the prolog took."""
    r = allocation.R or {}
    if (shift_s := allocation.expiration - r["execution"].get("expiration", 0.0)) <= 0:
        return r
    times = {"starttime": allocation.starttime + shift_s, "expiration": allocation.expiration}
    return r | {"execution": r["execution"] | times}


def _with_command(jobspec: str, command: list[str]) -> str:
    document = json.loads(jobspec)
    document["tasks"][0]["command"] = command
    return json.dumps(document)
