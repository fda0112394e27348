"""A job as a row of `fluxres jobs`. No I/O."""

from fluxres.messages.jobs import Row, RowState, Tasks
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Attempt, Job, State


def row_state(job: Job) -> RowState:
    if job.state is State.INACTIVE:
        return job.result
    return "running" if job.attempts and job.state >= State.RUN else "queued"


def row_of(job: Job, reason: str = "", t_estimate: float | None = None) -> Row:
    """`reason` and `t_estimate` are for a job that waits."""
    asked, has_ended = job.submission, job.state is State.INACTIVE
    attempt = job.attempts[-1] if job.attempts and job.state >= State.RUN else None
    held = attempt.allocation if attempt else None
    nodes = attempt.rest if attempt and attempt.rest else held
    if has_ended:
        reason = job.reason
    elif ending := job.ending:
        reason = f"ending: {ending.note}"
    row = Row(
        id=job.id,
        state=row_state(job),
        phase=job.state.name,
        reason=reason,
        status=job.status if has_ended else None,
        name=job.name,
        userid=job.userid,
        cc=job.cc,
        item=job.item,
        queue=asked.queue,
        urgency=job.urgency,
        attempt=len(job.attempts) + (attempt is None),
        ntasks=held.ntasks if held else asked.tasks,
        nnodes=nodes.nnodes if nodes else asked.nodes,
        ncores=nodes.ncores if nodes else asked.slots * asked.cores,
        ngpus=nodes.ngpus if nodes else asked.slots * asked.gpus,
        memory_bytes=asked.slots * asked.memory_bytes,
        ranks=nodes.ranks if nodes else "",
        nodelist=nodes.nodelist if nodes else "",
        t_submit=job.t_submit,
        t_estimate=t_estimate,
        t_start=held.starttime if held else None,
        t_end=job.t_end if has_ended else None,
        expiration=(held.expiration or None) if held else None,
        first_failure=attempt.first_failure if attempt else None,
    )
    if asked.pools:
        row.pools, row.lease = dict(asked.pools), job.lease.to_json() if job.lease else None
    return row


def tasks_of(job: Job, attempt: Attempt) -> Tasks | None:
    if (output := attempt.output) is None or job.submission.mode == ev.HELD:
        return None
    key = job.id, attempt.allocation.starttime
    return Tasks(output.rank, key, output.stdout, output.stderr)
