"""RFC 27, towards whichever client has claimed the service `sched`. R travels inline."""

import asyncio
import errno
import functools
import heapq
import json
import logging
from collections.abc import Callable
from typing import Any

from fluxres.broker.services import Channel, LocalServices
from fluxres.model.document import Field
from fluxres.model.errors import InputError, describe
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.events import Allocation
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.sched import succession
from fluxres.modules.job_manager.sched.asked import AskedJobs
from fluxres.modules.job_manager.slices import JOBS_PER_SLICE
from fluxres.wire import typed
from fluxres.wire.message import NORESPONSE, Json, Message

SUCCESS, ANNOTATE, DENY, CANCEL = range(4)
STOCK_PREFIX = "flux:"  # Begins the names of Flux's own schedulers.

_log = logging.getLogger("jobs")


class SchedLink:
    """Owns which jobs the scheduler has been asked about, and which it is still to be."""

    def __init__(
        self,
        services: LocalServices,
        blobs: Blobs,
        default_queue: Callable[[], str],
        on_answer: Callable[[int, int, Field], None],
    ) -> None:
        self._services, self._blobs = services, blobs
        self._default_queue, self._on_answer = default_queue, on_answer
        self.name = ""
        self._channel: Channel | None = None
        self._may_send = asyncio.Event()
        self._forget_scheduler()

    def _forget_scheduler(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel, self.is_ready, self._limit = None, False, 0
        self._unsent: dict[int, Job] = {}
        self._order: list[tuple[int, int]] = []  # A heap over `_unsent`, with stale entries.
        self._asked = AskedJobs()
        self._successions: succession.Successions | None = None  # If the scheduler allows them.
        self._early_frees: list[Json] = []  # Between hello and ready.

    def close(self) -> None:
        self._forget_scheduler()

    @property
    def is_stock(self) -> bool:
        """Flux's own schedulers count cores and GPUs, and no memory."""
        return self.name.startswith(STOCK_PREFIX)

    def hello(self) -> None:
        """A scheduler begins its handshake, and takes the place of any other."""
        channel = self._services.connect("sched", self._on_response)
        self._forget_scheduler()
        self._channel = channel
        channel.closed.add_done_callback(
            lambda _: self._forget_scheduler() if self._channel is channel else None
        )

    def ready(self, name: str, limit: int, *, allows_succession: bool) -> None:
        if (channel := self._channel) is None:
            raise OSError(errno.EPROTO, "send job-manager.sched-hello first")

        def tell(request: Json) -> None:
            if self._channel is channel:  # A later scheduler has had it all in its hello.
                channel.send(succession.TOPIC, typed.encode(request))

        if allows_succession and not self._successions:
            self._successions = succession.Successions(tell)
        self.name, self._limit, self.is_ready = name, limit, True
        self._may_send.set()

    def ask(self, job: Job) -> None:
        """Have the scheduler asked about a job, or told of its new priority."""
        if not self.is_ready:
            return
        if job.id not in self._asked:
            self._unsent[job.id] = job
            heapq.heappush(self._order, (-(job.priority or 0), job.id))
            self._may_send.set()
        elif self._asked.priority_of(job.id) not in (None, job.priority):
            self._asked.add(job)
            self._notify("sched.prioritize", {"jobs": [[job.id, job.priority]]})

    def withdraw(self, job: Job) -> None:
        """The scheduler answers with CANCEL, unless its grant is on the way already."""
        self._unsent.pop(job.id, None)
        if self._asked.priority_of(job.id) is not None:
            self._asked.withdraw(job.id)
            self._notify("sched.cancel", {"id": job.id})

    def free(self, job_id: int, r: Json, result: str | None = None, *, final: bool = True) -> None:
        """`result` says how the job's run went, if it had one. RFC 27 lacks that key."""
        request = {"id": job_id, "R": r, "final": final} | ({"result": result} if result else {})
        if self.is_ready and not self._early_frees:
            self._notify("sched.free", request)
        elif self._channel:
            self._early_frees.append(request)

    def set_expiration(self, job_id: int, expiration: float) -> None:
        if self.is_ready:
            self._notify("sched.expiration", {"id": job_id, "expiration": expiration})

    def next_in_line(self) -> int | None:
        """The job that may succeed one that has ended, if there is one. See `succession`."""
        if not self._successions or self._unsent or self._early_frees:
            return None
        job_id = self._asked.first_of_equals()
        return job_id if job_id and self._successions.allow(job_id) else None

    def hand_on(self, ended_id: int, successor_id: int, allocation: Allocation) -> None:
        """In place of `free`, for resources that the next in line has got."""
        assert self._successions
        self._asked.remove(successor_id)
        self._successions.add(ended_id, successor_id, allocation)

    def _notify(self, topic: str, request: Json) -> None:
        self._send(topic, typed.encode(request), NORESPONSE)

    def _send(self, topic: str, payload: bytes, flags: int = 0) -> None:
        if self._successions:
            self._successions.tell()
        if self._channel:
            self._channel.send(topic, payload, flags)

    async def send_requests(self) -> None:
        """Ask about the jobs in order of priority, as many at a time as the scheduler takes."""
        while True:
            await self._may_send.wait()
            while self.is_ready and self._early_frees:
                self._notify("sched.free", self._early_frees.pop(0))
            for _ in range(JOBS_PER_SLICE):
                if (job := self._next_unsent()) is None:
                    self._may_send.clear()
                    break
                await self._send_alloc(job)
            else:
                await asyncio.sleep(0)

    def _next_unsent(self) -> Job | None:
        while self._order and len(self._asked) < self._limit:
            negated_priority, job_id = self._order[0]
            if (job := self._unsent.get(job_id)) and job.priority == -negated_priority:
                return job
            heapq.heappop(self._order)
        return None

    async def _send_alloc(self, job: Job) -> None:
        if (text := self._blobs.cached(job.submission.jobspec)) is None:
            try:
                await self._blobs.read(job.submission.jobspec)
            except OSError as error:
                self._deny(job, describe(error))
            return  # Anything may have changed meanwhile, so the next job is chosen anew.
        if self.is_stock and job.submission.memory_bytes:
            mend = "leave out --mem, or run 'fluxres sched use backfill'"
            self._deny(job, f"it does not count memory: {mend}")
            return
        del self._unsent[job.id]
        self._asked.add(job)
        request = (
            f'{{"id":{job.id},"priority":{job.priority},"userid":{job.userid},'
            f'"t_submit":{job.t_submit},"jobspec":{self.jobspec_of(job, text)}}}\0'
        )
        self._send("sched.alloc", request.encode())

    def _deny(self, job: Job, note: str) -> None:
        self._unsent.pop(job.id, None)
        self._on_answer(job.id, DENY, Field({"note": note}))

    def jobspec_of(self, job: Job, text: str, *, for_flux: bool = False) -> str:
        """The JSON of a job's stored jobspec, as a scheduler gets it."""
        submission, for_flux = job.submission, for_flux or self.is_stock
        if not (submission.queue or for_flux) and submission.constraints == "{}":
            return text
        queue = submission.queue or self._default_queue()
        return _with_queue(text, queue, submission.constraints)

    def _on_response(self, response: Message) -> None:
        if response.topic not in ("sched.alloc", succession.TOPIC):
            return
        try:
            if response.number:
                raise response.error()
            if self._successions and response.topic == succession.TOPIC:
                self._successions.on_confirmed()
                return
            answer = Field(response.json())
            job_id, kind = answer.get("id").count(), answer.get("type").count()
        except (OSError, InputError) as error:
            text = "scheduler %s is suspended until its next hello: %s"
            _log.error(text, self.name, describe(error))
            self._forget_scheduler()
            return
        if self._successions and self._successions.is_news(job_id):
            if kind == SUCCESS:
                self._successions.let_catch_up()
            return
        if job_id not in self._asked:
            _log.warning(
                "scheduler %s answered for job %d, which it was not asked", self.name, job_id
            )
            return
        if kind != ANNOTATE:
            was_withdrawn = not self._asked.remove(job_id)
            if self._unsent:
                self._may_send.set()
            if was_withdrawn:  # The answer is for a job as it was, and must not be acted on.
                if kind == SUCCESS:
                    self.free(job_id, response.json().get("R") or {})
                kind = CANCEL
            elif kind == CANCEL:
                kind = DENY
        self._on_answer(job_id, kind, answer)


@functools.lru_cache(16)
def _with_queue(text: str, queue: str, constraints: str) -> str:
    """Fluxion reads `[queues]` from the config, and then denies a job that names none."""
    jobspec: dict[str, Any] = json.loads(text)
    system = jobspec["attributes"]["system"]
    system |= {"queue": queue} if queue else {}
    system |= {"constraints": json.loads(constraints)} if constraints != "{}" else {}
    # Flux's JSON parser refuses the surrogates that stand for bytes which are not UTF-8.
    return json.dumps(jobspec, ensure_ascii=False).encode(errors="replace").decode()
