"""The two ways in which an attempt can end, and the steps of RFC 21 that follow."""

from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs


def end_early(jobs: Jobs, job: Job, cause: ev.JobException, when: float | None = None) -> None:
    """End a job for a cause. A job that has asked to run again after such a cause is requeued."""
    if job.state >= State.CLEANUP or (job.ending and cause.type != ev.CANCEL):
        return  # The first cause is the one that counts.
    if job.running and job.may_run_again(cause.type):
        jobs.post(job, ev.Interrupt(cause.type, cause.note, cause.wait_status), timestamp=when)
    else:
        jobs.post(job, cause, timestamp=when)


def fail(jobs: Jobs, job: Job, type_: str, note: str) -> None:
    end_early(jobs, job, ev.JobException(type_, 0, note))


def conclude(jobs: Jobs, job: Job, outcome: ev.Outcome, when: float | None = None) -> None:
    """The running attempt is over, and nothing is left of its tasks."""
    runs_again = job.ending or (outcome.status and job.may_run_again("exec"))
    if runs_again and not job.exception:
        jobs.post(job, ev.Requeue(outcome.wait_status), outcome, timestamp=when)
    elif job.exception and job.exception.wait_status:
        jobs.post(job, ev.Finish(job.status << 8), outcome, timestamp=when)  # As RFC 21 asks.
    else:  # It is the wait status of a shell, which exits with 128 plus a task's signal.
        jobs.post(job, ev.Finish(outcome.status << 8), outcome, timestamp=when)


def clean_up(jobs: Jobs, job: Job) -> None:
    if job.state is not State.CLEANUP or job.running:
        return
    if (cleanup := jobs.settings.cleanups.get(str(job.id))) and cleanup.needs_epilog:
        return
    if job.attempts:
        if not job.is_finished:  # It was ended while it waited for another attempt.
            jobs.post(job, ev.Finish(job.attempts[-1].status << 8))
        if not job.is_released:
            jobs.post(job, ev.Release("all", final=True))
        if not job.is_freed:
            jobs.post(job, ev.Free())
    jobs.post(job, ev.Clean())
