"""The dependency `singleton`: of a user's jobs with one name, only one at a time leaves DEPEND."""

from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.depend import SINGLETON
from fluxres.modules.job_manager.groups import JobGroups
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs

_Key = tuple[int, str]  # A user and a name.


class Singletons:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._keys: dict[int, _Key] = {}  # Of each active job that has a name.
        self._waiting = JobGroups[_Key]()  # The jobs that this dependency holds back.
        self._others = JobGroups[_Key]()
        self._unblocked: dict[_Key, None] = {}
        jobs.on_all_reviewed.append(self._let_go)

    def review(self, job: Job) -> None:
        old = self._keys.pop(job.id, None)
        is_filed = job.submission.name and State.NEW < job.state < State.INACTIVE
        key = (job.userid, job.name) if is_filed else None
        is_waiting = job.state is State.DEPEND and SINGLETON in job.dependencies
        if old:
            self._others.discard(old, job)
            if not (is_waiting and key == old):
                self._waiting.discard(old, job)
        if key:
            self._keys[job.id] = key
            (self._waiting if is_waiting else self._others).add(key, job)
        for changed in (old, key):
            if changed and changed in self._waiting and changed not in self._others:
                self._unblocked[changed] = None

    def _let_go(self) -> None:
        """Called when every job has been reviewed, since any job may block a singleton."""
        unblocked, self._unblocked = self._unblocked, {}
        for key in unblocked:
            if key in self._waiting and key not in self._others:
                first = next(iter(self._waiting[key].values()))
                self._jobs.post(first, ev.DependencyRemove(SINGLETON))
