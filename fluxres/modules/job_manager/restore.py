"""What must follow when the job log has lost its latest part: after a restore, or a recovery.

Any job that the log has as active may have run since, and any id may have been given out.
"""

import os

from fluxres.messages.jobs import HOLD
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.job import State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.store.rows import first_number_after_restore

_MOST_JOBS_PER_S = 100_000
_NOTE = "the store was restored, and the job may have run since"


def after_restore(jobs: Jobs, now: float) -> tuple[int, int]:
    """Hold the queued jobs, and fail those that ran. Returns the number of each."""
    jobs.log.post(ev.SkipIds(first_number_after_restore(now, _MOST_JOBS_PER_S)))
    running = list(jobs.running.values())
    for job in running:
        ranks = job.attempts[-1].allocation.ranks
        if not job.exception:
            jobs.post(job, ev.JobException("restore", 0, "the store was restored while it ran"))
        lifecycle.conclude(jobs, job, ev.Outcome(unconfirmed=ranks))
    queued = [job for job in jobs.active.values() if job.state <= State.SCHED]
    for job in queued:
        jobs.post(job, ev.Urgency(HOLD, os.getuid(), _NOTE))
    return len(queued), len(running)
