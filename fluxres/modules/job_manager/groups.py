"""Jobs that are filed under a key, such as what they wait for."""

from typing import TypeVar

from fluxres.modules.job_manager.job import Job

K = TypeVar("K")


class JobGroups(dict[K, dict[int, Job]]):
    """Each group has its jobs by id, in the order of their coming. No group is empty."""

    def add(self, key: K, job: Job) -> None:
        self.setdefault(key, {})[job.id] = job

    def discard(self, key: K, job: Job) -> None:
        if (group := self.get(key)) is not None:
            group.pop(job.id, None)
            if not group:
                del self[key]
