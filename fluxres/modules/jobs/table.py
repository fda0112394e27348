"""Every job, as events leave it. No I/O: live changes and the store's replay share `apply`."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Jobspec, decode_jobspec
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r, encode_r
from fluxres.store.database import Record
from fluxres.wire.message import Json

KEPT_ENDED_JOBS = 100_000

DETACHED, ATTACHED, HELD = "detached", "attached", "held"
MODES = (DETACHED, ATTACHED, HELD)
"""Output goes to a file; or to a client, without which the job ends; or the job has no tasks."""


class Submission(NamedTuple):
    """What the jobs of one request share."""

    document: Json
    spec: Jobspec
    userid: int
    mode: str
    stdin: bool
    t_submit: float


class Ending(NamedTuple):
    state: str  # failed, canceled or timeout.
    reason: str


@dataclass(slots=True, eq=False)
class Job:
    """A job that is queued, or running if it has a grant."""

    id: int
    submission: Submission
    cc: int | None
    grant: ResourceSet | None = None
    ending: Ending | None = None  # Why it was told to end.
    lease: Json | None = None  # Its items and its fence. The pool module stores them.

    @property
    def spec(self) -> Jobspec:
        return self.submission.spec

    @property
    def awaits_lease(self) -> bool:
        return self.lease is None and bool(self.spec.pools)

    def row(self) -> Json:
        spec, grant = self.spec, self.grant
        return {
            "id": self.id,
            "state": "queued" if grant is None else "running",
            "reason": f"ending: {self.ending.reason}" if self.ending else "",
            "name": spec.name or os.path.basename(spec.command[0]),
            **({"named": True} if spec.name else {}),
            "userid": self.submission.userid,
            "cc": self.cc,
            "ntasks": spec.tasks,
            "nnodes": grant.nnodes if grant else spec.demand.nodes,
            "ncores": grant.ncores if grant else spec.demand.slots * spec.demand.cores,
            "ngpus": grant.ngpus if grant else spec.demand.slots * spec.demand.gpus,
            "memory_bytes": spec.demand.slots * spec.demand.memory_bytes,
            **({"pools": dict(spec.pools), "lease": self.lease} if spec.pools else {}),
            "ranks": str(grant.ranks) if grant else "",
            "nodelist": str(grant.hosts) if grant else "",
            "t_submit": self.submission.t_submit,
            "t_start": grant.starttime if grant else None,
            "expiration": (grant.expiration or None) if grant else None,
            "t_end": None,
            "status": None,
        }


class JobTable:
    def __init__(self) -> None:
        self.active: dict[int, Job] = {}  # In order of id.
        self.ended: dict[int, Json] = {}  # Rows, in order of ending.
        self.next_id = 1
        self.scheduler: Json = {}  # The context of the last `sched-use` event.

    @property
    def size(self) -> int:
        return len(self.active) + len(self.ended)

    def apply(self, record: Record) -> None:
        timestamp, name, context = record.event
        if name == "submit":
            self._submit(timestamp, context, record.attachment or {})
            return
        if name == "sched-use":
            self.scheduler = context
            return
        job = self.active[context["id"]]
        if name == "alloc":
            job.grant = job.grant or decode_r(record.attachment)  # Only a replay must decode.
        elif name == "end":
            job.ending = Ending(context["state"], context["reason"])
        elif name == "finish":
            del self.active[job.id]
            self.ended[job.id] = job.row() | context | {"t_end": timestamp}
            if len(self.ended) > KEPT_ENDED_JOBS + KEPT_ENDED_JOBS // 10:
                self.ended = dict(list(self.ended.items())[-KEPT_ENDED_JOBS:])

    def _submit(self, timestamp: float, context: Json, document: Json) -> None:
        common = context["userid"], context["mode"], context["stdin"], timestamp
        submission = Submission(document, decode_jobspec(document), *common)
        copies: list[int | None] = [*IdSet.parse(context["cc"])] if context["cc"] else [None]
        for id_, cc in enumerate(copies, context["id"]):
            self.active[id_] = Job(id_, submission, cc)
        self.next_id = context["id"] + len(copies)

    def running(self) -> Iterator[Job]:
        return (job for job in list(self.active.values()) if job.grant is not None)

    def queued(self) -> Iterator[Job]:
        return (job for job in list(self.active.values()) if job.grant is None)

    def pack(self) -> dict[str, Any]:
        """This is stored, so a change is a new store format. JSON keeps what is not UTF-8."""
        submissions: dict[int, Json] = {}
        for job in self.active.values():
            if (entry := submissions.get(id(job.submission))) is None:
                entry = submissions[id(job.submission)] = job.submission._asdict() | {"jobs": []}
                del entry["spec"]
            entry["jobs"].append([job.id, job.cc, job.grant and encode_r(job.grant), job.ending])
        state = {
            "next_id": self.next_id,
            "scheduler": self.scheduler,
            "submissions": list(submissions.values()),
            "ended": list(self.ended.values()),
        }
        return {"json": json.dumps(state)}

    def unpack(self, checkpoint: dict[str, Any]) -> None:
        state = json.loads(checkpoint["json"])
        for entry in state["submissions"]:
            jobs = entry.pop("jobs")
            submission = Submission(**entry | {"spec": decode_jobspec(entry["document"])})
            for id_, cc, r, ending in jobs:
                self.active[id_] = Job(
                    id_, submission, cc, r and decode_r(r), ending and Ending(*ending)
                )
        self.ended = {row["id"]: row for row in state["ended"]}
        self.next_id = state["next_id"]
        self.scheduler = state.get("scheduler", {})
