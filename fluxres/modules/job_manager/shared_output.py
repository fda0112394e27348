"""The jobs of one request may write to one file. The first to start empties it, and no other does.

The others start only once the first has opened the file, or they could lose their first lines.
"""

from collections import Counter
from dataclasses import dataclass, field

from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs


@dataclass
class _File:
    jobs_left: int
    is_opened: bool = False
    opener: int = 0  # The job that is about to empty it.
    waiting: dict[int, Job] = field(default_factory=dict)


class SharedOutputs:
    def __init__(self, jobs: Jobs) -> None:
        """After a restart, a file is emptied only if none of its jobs can have run."""
        self._files: dict[int, _File] = {}  # By the id of the request's first job.
        sharing = [job for job in jobs.active.values() if job.submission.shares_output]
        counts = Counter(job.submission.first_id for job in sharing)
        for job in sharing:
            first_id = job.submission.first_id
            file = self._files.setdefault(first_id, _File(counts[first_id]))
            file.is_opened |= bool(job.attempts) or counts[first_id] < job.submission.count
        jobs.on_ended.append(self._on_ended)

    def _file_of(self, job: Job) -> _File | None:
        submission = job.submission
        if not submission.shares_output:
            return None
        if submission.first_id not in self._files:
            self._files[submission.first_id] = _File(submission.count)
        return self._files[submission.first_id]

    def admit(self, job: Job) -> bool:
        """Whether the job may start now. If not, `open` returns it when it may."""
        if (file := self._file_of(job)) is None or file.is_opened:
            return True
        file.opener = file.opener or job.id
        if file.opener != job.id:
            file.waiting[job.id] = job
        return file.opener == job.id

    def is_opened(self, job: Job) -> bool:
        return (file := self._file_of(job)) is not None and file.is_opened

    def open(self, job: Job) -> list[Job]:
        """The job's shell has opened its files. Returns the jobs that have waited for that."""
        if (file := self._file_of(job)) is None:
            return []
        file.is_opened, waiting, file.waiting = True, file.waiting, {}
        return list(waiting.values())

    def _on_ended(self, job: Job) -> None:
        if file := self._file_of(job):
            file.jobs_left -= 1
            if not file.jobs_left:
                del self._files[job.submission.first_id]
