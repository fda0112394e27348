"""RFC 27 towards whichever client has claimed the service `sched`. R travels inline."""

import errno
import itertools
import json
import logging
import os
import time
from collections.abc import AsyncGenerator, Callable

from fluxres.broker.broker import Broker
from fluxres.broker.connection import Connection
from fluxres.broker.router import Port
from fluxres.model.document import Field
from fluxres.model.errors import InputError, describe
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.modules.jobs.pause import Pause
from fluxres.modules.jobs.table import Job, JobTable
from fluxres.wire.message import NORESPONSE, REQUEST, ROLE_OWNER, Json, Message, json_payload

SUCCESS, ANNOTATE, DENY, CANCEL = range(4)
PRIORITY = 16  # Flux's default. Every job has it, so the queue is in order of id.
STOCK_PREFIX = "flux:"  # Begins the names of Flux's own schedulers.

_CENTURY_S = 100 * 365 * 86400

_log = logging.getLogger("jobs")


class SchedLink:
    def __init__(
        self,
        broker: Broker,
        table: JobTable,
        pause: Pause,
        on_answer: Callable[[int, int, Field], None],
    ) -> None:
        self.name, self.is_ready = "", False
        self._router, self._table, self._on_answer = broker.router, table, on_answer
        self._queue = _default_queue(broker.settings.site.config)
        self._sender = broker.new_name()
        self._scheduler: Connection | None = None
        self._unsent: dict[int, Job] = {}  # Queued jobs that the limit holds back.
        self._asked: set[int] = set()
        self._told: dict[int, Job] = {}  # The jobs of the hello, until ready.
        self._freed_meanwhile: list[Json] = []  # Between hello and ready.
        self._limit = 0
        self._router.mailboxes[self._sender] = lambda source, response: pause.run(
            lambda: self._on_response(source, response)
        )

    @property
    def is_stock(self) -> bool:
        """Flux's own schedulers count cores and GPUs, and no memory."""
        return self.name.startswith(STOCK_PREFIX)

    def close(self) -> None:
        self._reset(None)
        del self._router.mailboxes[self._sender]

    async def hello(self) -> AsyncGenerator[Json, None]:
        if not isinstance(scheduler := self._router.services.get("sched"), Connection):
            raise OSError(errno.ENOENT, "claim the service 'sched' on rank 0 first, by service.add")
        self._reset(scheduler)
        scheduler.closed.add_done_callback(lambda _: self._suspend(scheduler))
        for job in self._table.running():
            if job.grant is not None and job.id in self._table.active:
                self._told[job.id] = job
                yield _identity(job) | {"R": encode_r(job.grant)}

    def lookup(self, id_: int) -> Json:
        """What Flux's schedulers read from the KVS about a job of the hello, even if it ended."""
        if (job := self._told.get(id_)) is None or job.grant is None:
            raise OSError(errno.ENOENT, f"job {id_} is not part of a hello that is under way")
        # Fluxion cannot take up a job whose R has no expiration.
        grant = job.grant._replace(expiration=job.grant.expiration or time.time() + _CENTURY_S)
        return {"R": encode_r(grant), "jobspec": self._for_flux(job)}

    def ready(self, name: str, limit: int) -> int:
        """Returns the length of the queue."""
        if self._scheduler is None:
            raise OSError(errno.EPROTO, "send job-manager.sched-hello first")
        self.name, self._limit, self.is_ready = name, limit, True
        self._unsent = {job.id: job for job in self._table.queued() if not job.awaits_lease}
        self._told = {}
        return len(self._unsent)

    def _reset(self, scheduler: Connection | None) -> None:
        self._scheduler, self.is_ready = scheduler, False
        self._unsent, self._asked, self._told, self._freed_meanwhile = {}, set(), {}, []

    def _suspend(self, scheduler: Port) -> None:
        if scheduler is self._scheduler:
            self._reset(None)

    def enqueue(self, jobs: list[Job]) -> None:
        if self.is_ready:
            fresh = (job for job in jobs if job.id not in self._asked and not job.awaits_lease)
            self._unsent |= {job.id: job for job in fresh}
            self.flush()

    def flush(self) -> None:
        if not self.is_ready:
            return
        freed, self._freed_meanwhile = self._freed_meanwhile, []
        for payload in freed:
            self._send("sched.free", payload, NORESPONSE)
        while self._unsent and (room := self._limit - len(self._asked)) > 0:
            for id_ in list(itertools.islice(self._unsent, room)):
                self._ask(self._unsent.pop(id_))

    def _ask(self, job: Job) -> None:
        if self.is_stock and job.spec.demand.memory_bytes:
            note = "it does not count memory: leave out --mem, or run 'fluxres sched use backfill'"
            self._on_answer(job.id, DENY, Field({"note": note}))
            return
        self._asked.add(job.id)
        jobspec = self._for_flux(job) if self.is_stock else _redacted(job.submission.document)
        self._send("sched.alloc", _identity(job) | {"jobspec": jobspec})

    def _for_flux(self, job: Job) -> Json:
        # Flux's JSON parser refuses the surrogates that stand for bytes which are not UTF-8.
        text = json.dumps(_redacted(job.submission.document), ensure_ascii=False)
        jobspec: Json = json.loads(text.encode(errors="replace"))
        jobspec["attributes"]["system"] = self._queue | jobspec["attributes"]["system"]
        return jobspec

    def cancel(self, job: Job) -> None:
        self._unsent.pop(job.id, None)
        if job.id in self._asked:
            self._send("sched.cancel", {"id": job.id}, NORESPONSE)

    def free(self, id_: int, grant: ResourceSet) -> None:
        if self.is_ready or id_ in self._told:
            self._freed_meanwhile.append({"id": id_, "R": encode_r(grant), "final": True})
            self.flush()

    def _send(self, topic: str, payload: Json, flags: int = 0) -> None:
        if self._scheduler:
            header = flags, 0, 0, (self._sender,), os.getuid(), ROLE_OWNER
            self._scheduler.send(Message(REQUEST, topic, json_payload(payload), *header))

    def _on_response(self, source: Port, response: Message) -> None:
        if source is not self._scheduler or response.topic != "sched.alloc":
            return
        try:
            if response.number:
                raise response.error()
            answer = Field(response.json())
            id_, kind = answer.get("id").count(), answer.get("type").count()
        except (OSError, InputError) as error:
            _log.error(
                "scheduler %s is suspended until its next hello: %s", self.name, describe(error)
            )
            self._suspend(source)
            return
        if id_ not in self._asked:
            _log.warning("scheduler %s answered for job %d, which it was not asked", self.name, id_)
            return
        if kind != ANNOTATE:
            self._asked.remove(id_)
        self._on_answer(id_, kind, answer)
        self.flush()


def _identity(job: Job) -> Json:
    userid, t_submit = job.submission.userid, job.submission.t_submit
    return {"id": job.id, "priority": PRIORITY, "userid": userid, "t_submit": t_submit}


def _default_queue(config: Json) -> Json:
    """Fluxion reads `[queues]` from the config, and then denies a job that names none."""
    try:
        return {"queue": config["policy"]["jobspec"]["defaults"]["system"]["queue"]}
    except (KeyError, TypeError):
        return {}


def _redacted(jobspec: Json) -> Json:
    system = {k: v for k, v in jobspec["attributes"]["system"].items() if k != "environment"}
    return jobspec | {"attributes": jobspec["attributes"] | {"system": system}}
