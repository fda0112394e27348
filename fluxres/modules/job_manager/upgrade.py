"""Converts a job store of format 1 or 2, in which a job was one row and had no eventlog.

Each job gets the events of RFC 21 that lead to its state, with its own times.
"""

import json
import os
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from fluxres.config.policy import QueuePolicy
from fluxres.messages.jobs import DEFAULT_URGENCY, HOLD
from fluxres.model.errors import InputError, brief
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Jobspec, decode_demand, decode_jobspec
from fluxres.model.pools import wants_of
from fluxres.model.rformat import decode_r
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.submission import allocation_of, split_environment, summarize
from fluxres.modules.job_manager.table import JobTable
from fluxres.store.eventlog import Draft
from fluxres.store.events import Blob, Event, Record
from fluxres.wire.message import Json

# What those formats' releases acted on. They accepted other keys, and ignored them.
_OLD_SYSTEM_KEYS = ("duration", "cwd", "environment", "constraints", "job", "fluxres")
_OLD_FLUXRES_KEYS = ("memory", "output", "label_io", "pools")
_EXCEPTION_TYPES = {"canceled": ev.CANCEL, "timeout": ev.TIMEOUT, "failed": "exec"}


@dataclass
class _Request:
    """What the jobs of one submit had in common."""

    submission: ev.Submission
    blobs: tuple[Blob, ...]
    userid: int
    t_submit: float
    ignored: str = ""  # The keys of its jobspec that were never acted on.
    fault: str = ""  # Why its jobs cannot be run.


def upgrade(checkpoint: Json | None, records: list[Record], draft: Draft[JobTable]) -> None:
    log = _Converter(draft)
    old = json.loads(checkpoint["json"]) if checkpoint else {"submissions": [], "ended": []}
    for row in old["ended"]:
        log.add_ended(row)
    for entry in old["submissions"]:
        request = _request_of(entry["document"], entry, entry["t_submit"], entry["jobs"][0][0])
        for job_id, cc, r, ending in entry["jobs"]:
            log.submit(job_id, request, cc)
            if r:
                log.alloc(job_id, allocation_of(decode_r(r), request.submission.tasks))
            if ending:
                log.end(job_id, ending[0], ending[1], draft.now)
    for record in records:
        log.convert(record)
    log.hold_or_fail_what_differs()
    draft.post(ev.SkipIds(old.get("next_id", 1)))


class _Converter:
    def __init__(self, draft: Draft[JobTable]) -> None:
        self._draft = draft
        self._requests: dict[int, _Request] = {}  # Of the active jobs.

    def _post(self, job_id: int, when: float, event: Event, more: Struct | None = None) -> None:
        attachment = None if more is None else ev.attachment_of(more)
        blobs = self._requests[job_id].blobs if isinstance(event, ev.Submit) else ()
        self._draft.post(event, job_id, attachment, blobs, when)

    def convert(self, record: Record) -> None:
        old, when = record.to_json()["context"], record.timestamp
        job_id, document = old["id"], record.attachment or {}
        if record.name == "submit":
            request = _request_of(document, old, when, job_id)
            for offset, cc in enumerate(IdSet.parse(old["cc"]) or [None]):
                self.submit(job_id + offset, request, cc)
        elif record.name == "alloc":
            tasks = self._requests[job_id].submission.tasks
            self.alloc(job_id, allocation_of(decode_r(document), tasks))
        elif record.name == "end":
            self.end(job_id, old["state"], old["reason"], when)
        elif record.name == "finish":
            self.finish(job_id, old, when)

    def add_ended(self, row: Json) -> None:
        """A checkpoint kept only the row of a job that had ended, and not its jobspec."""
        submission = ev.Submission(
            jobspec="",
            environment="",
            first_id=row["id"],
            program=row["name"],
            tasks=row["ntasks"],
            cores=row["ncores"],
            gpus=row["ngpus"],
            memory_bytes=row["memory_bytes"],
            nodes=row["nnodes"],
            pools=wants_of(row.get("pools", {}).items()),
        )
        self.submit(row["id"], _Request(submission, (), row["userid"], row["t_submit"]), row["cc"])
        if row["t_start"] is not None:
            where = {
                key: row[key]
                for key in ("ranks", "nodelist", "nnodes", "ncores", "ngpus", "ntasks")
            }
            times = {"starttime": row["t_start"], "expiration": row["expiration"] or 0.0}
            self.alloc(row["id"], ev.Allocation(**where, **times))
        self.finish(row["id"], row, row["t_end"])

    def submit(self, job_id: int, request: _Request, cc: int | None) -> None:
        self._requests[job_id], when = request, request.t_submit
        event = ev.Submit(request.userid, DEFAULT_URGENCY, flags=0, version=1)
        self._post(job_id, when, event, ev.Origin(request.submission, cc))
        for step in (ev.Validate(), ev.Depend(), ev.Priority(DEFAULT_URGENCY)):
            self._post(job_id, when, step)

    def alloc(self, job_id: int, allocation: ev.Allocation) -> None:
        self._post(job_id, allocation.starttime, ev.Alloc(), allocation)
        self._post(job_id, allocation.starttime, ev.Start())

    def end(self, job_id: int, state: str, reason: str, when: float) -> None:
        if self._draft.state.active[job_id].exception is None:
            self._post(job_id, when, ev.JobException(_EXCEPTION_TYPES[state], 0, reason))

    def finish(self, job_id: int, row: Json, when: float) -> None:
        if row["state"] != "completed" and not row["reason"].startswith("exit status"):
            self.end(job_id, row["state"], row["reason"], when)
        if self._draft.state.active[job_id].attempts:
            status = row["status"]
            if lease := row.get("lease"):  # That of a running job is in the pools' store.
                self._post(job_id, when, ev.Lease(lease["items"], lease["fence"]))
            self._post(job_id, when, ev.Finish(status << 8), ev.Outcome(status << 8, status))
            self._post(job_id, when, ev.Release("all", final=True))
            self._post(job_id, when, ev.Free())
        self._post(job_id, when, ev.Clean())
        del self._requests[job_id]

    def hold_or_fail_what_differs(self) -> None:
        """No queued job may run without something that its jobspec asked for."""
        for job_id, request in self._requests.items():
            if self._draft.state.active[job_id].attempts:
                continue
            if request.fault:
                self.end(job_id, "failed", f"it cannot be run: {request.fault}", self._draft.now)
            elif request.ignored:
                note = f"it asked for {request.ignored}, and would run without"
                self._post(job_id, self._draft.now, ev.Urgency(HOLD, os.getuid(), note))


def _request_of(document: Json, old: Json, t_submit: float, first_id: int) -> _Request:
    system = document["attributes"]["system"]
    ours = {k: v for k, v in (system.get("fluxres") or {}).items() if k in _OLD_FLUXRES_KEYS}
    if ours.get("output"):
        ours["output"] = ours["output"].replace("%", "%%")  # A percent sign was no tag.
    kept = {key: system[key] for key in _OLD_SYSTEM_KEYS if key in system} | {"fluxres": ours}
    document = document | {"attributes": document["attributes"] | {"system": kept}}
    blobs, fault = split_environment(document), ""
    try:
        spec = decode_jobspec(document)
    except InputError as error:
        demand, duration_s = decode_demand(document)
        command = document["tasks"][0]["command"]
        program = command if isinstance(command, str) else command[0]
        spec, fault = Jobspec(demand, (program,), demand.slots, duration_s), str(error)
    base = ev.Submission(
        blobs[0].digest, blobs[1].digest, first_id, mode=old["mode"], stdin=old["stdin"]
    )
    # An output file that jobs share was emptied when they were submitted.
    submission = summarize(spec, QueuePolicy(), replace(base, appends=True))
    ignored = brief(", ".join(key for key in system if key not in _OLD_SYSTEM_KEYS and system[key]))
    return _Request(submission, blobs, old["userid"], t_submit, ignored, fault)
