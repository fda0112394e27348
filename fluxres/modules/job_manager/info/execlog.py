"""A job's `guest.exec.eventlog`. It is stored nowhere: it follows from the job's own events."""

from collections.abc import Iterable

from fluxres.model.allocation import count_tasks, shares
from fluxres.model.jobspec import Jobspec
from fluxres.model.rformat import decode_r
from fluxres.model.taskmap import Block, task_map
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Job
from fluxres.store.events import Record
from fluxres.wire.message import Json


def entry(timestamp: float, name: str, context: Json | None = None) -> Json:
    return {"timestamp": timestamp, "name": name} | ({"context": context} if context else {})


def task_counts(job: Job, r: Json) -> dict[int, int]:
    """How many tasks each rank runs."""
    asked = job.submission
    return count_tasks(asked.demand, asked.tasks, shares(decode_r(r)), asked.per)


def blocks_of(counts: dict[int, int], spec: Jobspec | None) -> list[Block]:
    return task_map(list(counts.values()), spec.options.cyclic if spec else 0)


class ExecLog:
    """Give it the job's records, in their order."""

    def __init__(self, job: Job, spec: Jobspec | None) -> None:
        self._job, self._spec = job, spec
        self._r: Json | None = None
        self.is_done = False

    def entries(self, records: Iterable[Record]) -> list[Json]:
        return [entry(r.timestamp, *event) for r in records for event in self._events_of(r)]

    def _events_of(self, record: Record) -> list[tuple[str, Json]]:
        match event := record.event:
            case ev.Alloc() | ev.Realloc():
                self._r = (record.attachment or {}).get("R")
                return [("init", {}), ("starting", {})] if isinstance(event, ev.Alloc) else []
            case ev.Start() if self._r:
                counts = task_counts(self._job, self._r)
                taskmap = {"version": 1, "map": blocks_of(counts, self._spec)}
                return [
                    ("shell.init", self._shell(len(counts))),
                    ("shell.start", {"taskmap": taskmap}),
                ]
            case ev.Finish():
                self.is_done = True
                return [("complete", {"status": event.status}), ("done", {})]
        return []

    def _shell(self, size: int) -> Json:
        """Rank 0 serves every job's input, whichever rank its first shell is on."""
        shell: Json = {"service": f"job-shell.{self._job.id}", "leader-rank": 0, "size": size}
        if self._spec and (pty := self._spec.options.pty) and pty.interactive:
            shell |= {"pty": "pty", "capture": 1} if self._job.submission.keep else {}
        return shell
