"""The scheduler's side of RFC 27, with R inline.

It keeps the unanswered requests, and does no I/O.
"""

import errno

from fluxres.model import InputError, decode_r, encode_r
from fluxres.model.jobspec import Demand, decode_jobspec
from fluxres.sched.driver import Driver
from fluxres.sched.queue import Job
from fluxres.sched.state import Annotation, Denial, Grant, Preemption
from fluxres.wire.message import NORESPONSE, Json, Message, json_payload

_SUCCESS, _ANNOTATE, _DENY, _CANCEL = range(4)
_MAX_CACHED = 4096
_BULKY_KEYS = ("environment", "files")


class Protocol:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._open: dict[int, Message] = {}
        self._responses: list[Message] = []
        self._needs: dict[str, tuple[Demand, float]] = {}
        self._last: tuple[Json | None, Job] = None, Job(0, Demand())  # A jobspec, and its job.
        self.preemptions: list[int] = []  # The jobs whose requeueing is still to be asked for.

    def receive(self, request: Message) -> None:
        match request.topic:
            case "sched.alloc":
                self._alloc(request)
            case "sched.free":
                if (body := request.json()).get("final", True):
                    self._driver.free(body["id"], body.get("result"))
                else:
                    self._driver.shrink(body["id"], decode_r(body["R"]).ranks)
            case "sched.succession":
                for ended_id, job_id, starttime, expiration in request.json()["jobs"]:
                    self._open.pop(job_id, None)
                    self._driver.succeed(ended_id, job_id, starttime, expiration)
                self._responses.append(request.reply(None))
            case "sched.cancel":
                if self._driver.cancel(job_id := request.json()["id"]):
                    self._answer(job_id, _CANCEL, {})
            case "sched.prioritize":
                for job_id, priority in request.json()["jobs"]:
                    self._driver.prioritize(job_id, priority)
            case "sched.expiration":
                body = request.json()
                self._driver.set_expiration(body["id"], body["expiration"])
                self._responses += [] if request.flags & NORESPONSE else [request.reply(None)]
            case topic if not request.flags & NORESPONSE:
                text = f"the scheduler does not serve {topic}"
                self._responses.append(request.refuse(errno.ENOSYS, text))

    def decide(self) -> list[Message]:
        """Run one scheduling pass, and return every response that is due."""
        for decision in self._driver.decide():
            if isinstance(decision, Preemption):
                self.preemptions.append(decision.id)
            else:
                self._answer(decision.id, *_encode(decision))
        responses, self._responses = self._responses, []
        return responses

    def _alloc(self, request: Message) -> None:
        body = request.json()
        job_id = body["id"]
        self._open[job_id] = request._replace(payload=None)
        try:
            job = self._job_of(body, body["jobspec"])
        except InputError as error:
            self._answer(job_id, _DENY, {"note": str(error)})
            return
        self._driver.submit(job)

    def adopt(self, running: Json, jobspec: Json | None) -> None:
        """Take a job of the hello. If its jobspec is lost, what it holds stands for its demand."""
        placement = decode_r(running["R"])
        if jobspec:
            job = self._job_of(running, jobspec)
        else:
            job = Job(running["id"], Demand(placement.ncores), userid=running["userid"])
        self._driver.adopt(job, placement)

    def _job_of(self, body: Json, jobspec: Json) -> Job:
        if jobspec != self._last[0]:  # The jobs of a sweep come in a row, and share all of this.
            needs, attributes = self._needs_of(jobspec), jobspec["attributes"]
            system = {k: v for k, v in attributes["system"].items() if k not in _BULKY_KEYS}
            like = Job(0, *needs)._replace(
                queue=system.get("queue", ""),
                preemptible=bool(system.get("fluxres", {}).get("requeue")),
                attributes=attributes | {"system": system},
            )
            self._last = jobspec, like
        like, who = self._last[1], (body["priority"], body["userid"], body.get("t_submit", 0.0))
        return Job._make((body["id"], *like[1:3], *who, *like[6:]))

    def _needs_of(self, jobspec: Json) -> tuple[Demand, float]:
        """A jobspec's demand and duration.

        Jobs that differ only in what they run are decoded once.
        """
        system = jobspec.get("attributes", {}).get("system", {})
        memory, duration = system.get("fluxres", {}).get("memory"), system.get("duration")
        key = repr((jobspec.get("resources"), system.get("constraints"), memory, duration))
        if key not in self._needs:
            if len(self._needs) >= _MAX_CACHED:
                self._needs.clear()
            spec = decode_jobspec(jobspec)
            self._needs[key] = spec.demand, spec.duration_s
        return self._needs[key]

    def _answer(self, job_id: int, kind: int, rest: Json) -> None:
        request = self._open[job_id] if kind == _ANNOTATE else self._open.pop(job_id)
        self._responses.append(request.reply(json_payload({"id": job_id, "type": kind} | rest)))


def _encode(decision: Grant | Annotation | Denial) -> tuple[int, Json]:
    match decision:
        case Grant(_, placement):
            return _SUCCESS, {"R": encode_r(placement)}
        case Annotation(_, reason, t_estimate):
            notes = {"reason_pending": str(reason), "t_estimate": t_estimate}
            return _ANNOTATE, {"annotations": {"sched": notes}}
        case Denial(_, reason):
            return _DENY, {"note": str(reason)}
