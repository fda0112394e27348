"""A job's attributes, as RFC 43 names them. No I/O."""

from fluxres.messages.jobs import Row, RowState
from fluxres.modules.job_manager.job import Job, State
from fluxres.wire.message import Json

RESULT_BITS: dict[RowState, int] = {"completed": 1, "failed": 2, "canceled": 4, "timeout": 8}

FROM_JOBSPEC = ("cwd", "project", "bank")
ATTRS = (
    *("userid", "urgency", "priority", "t_submit", "t_depend", "t_priority", "t_sched", "t_run"),
    *("t_cleanup", "t_inactive", "state", "name", "queue", "ntasks", "ncores", "nnodes", "ranks"),
    *("nodelist", "duration", "expiration", "success", "result", "waitstatus"),
    *("exception_occurred", "exception_type", "exception_severity", "exception_note"),
    *("annotations", "dependencies", *FROM_JOBSPEC),
)


def times_of(job: Job) -> dict[str, float]:
    """When the job entered each state. It passes through PRIORITY and CLEANUP at once."""
    times = {"t_submit": job.t_submit, "t_depend": job.t_submit}
    if job.t_ready:
        times["t_priority"] = times["t_sched"] = job.t_ready
    if job.attempts and job.state >= State.RUN:
        times["t_run"] = job.attempts[-1].allocation.starttime
    if job.state >= State.CLEANUP:
        times["t_cleanup"] = job.t_end
    if job.state is State.INACTIVE:
        times["t_inactive"] = job.t_end
    return times


def attrs_of(job: Job, row: Row, *, is_public: bool) -> Json:
    """All that has a value, but for `FROM_JOBSPEC`. A public view has no text of the job's user."""
    attrs: Json = times_of(job) | {
        "userid": job.userid,
        "urgency": job.urgency,
        "priority": job.priority,
        "state": job.state.bit,
        "name": row.name,
        "queue": row.queue or None,
        "ntasks": row.ntasks,
        "ncores": row.ncores if row.ranks or not job.submission.exclusive else None,
        "nnodes": row.nnodes or None,
        "ranks": _bracketed(row.ranks) or None,
        "nodelist": row.nodelist or None,
        "duration": float(job.submission.duration_s),
        "expiration": (row.expiration or 0.0) if row.ranks else None,
        "dependencies": list(job.dependencies) or None,
        "annotations": _annotations(job, row, is_public) or None,
    }
    if job.is_finished:
        attrs["waitstatus"] = job.wait_status
    if job.state is State.INACTIVE:
        attrs |= {"success": job.result == "completed", "result": RESULT_BITS[job.result]}
        attrs["exception_occurred"] = False
    if cause := job.exception or job.warning:
        attrs |= {"exception_occurred": True, "exception_severity": cause.severity}
        attrs |= {"exception_type": cause.type, "exception_note": "" if is_public else cause.note}
    return {name: value for name, value in attrs.items() if value is not None}


def _bracketed(ranks: str) -> str:
    return ranks if ranks.isdecimal() or not ranks else f"[{ranks}]"


def _annotations(job: Job, row: Row, is_public: bool) -> Json:
    annotations: Json = {"user": job.memo} if job.memo and not is_public else {}
    if job.state is State.SCHED:
        estimate = {"t_estimate": row.t_estimate} if row.t_estimate else {}
        annotations["sched"] = {"reason_pending": row.reason, **estimate}
    return annotations
