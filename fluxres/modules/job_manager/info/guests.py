"""What guests see of others' jobs: no command, and no text that a program or a provider wrote."""

import re

from fluxres.broker.module import Request
from fluxres.messages.jobs import Row
from fluxres.modules.job_manager.access import is_own
from fluxres.modules.job_manager.info.reasons import Reasons
from fluxres.modules.job_manager.job import Job, State

# An exception's note is one text in RFC 21. Only this start of it holds nothing of its sender's.
_CANCELED_BY = re.compile(r"canceled by user [^\s:]+")


def public_name(job: Job) -> str:
    """A job's name may have been made from its command, or from its line in a sweep."""
    return "" if "{}" in job.submission.name or not job.submission.name else job.name


def name_for(request: Request, job: Job) -> str:
    return job.name if is_own(request, job) else public_name(job)


def row_for(request: Request, job: Job, reasons: Reasons) -> Row:
    """What a job waits for may repeat a provider's error, even for the job's own user."""
    if is_own(request, job):
        is_guarded = not request.is_owner and job.submission.pools and job.state < State.RUN
        return reasons.row_of(job, with_details=not is_guarded)
    row = reasons.row_of(job, with_details=False)
    row.name, row.item = public_name(job), None
    if job.ending and job.state is not State.INACTIVE:
        row.reason = "ending"
    elif job.exception:
        found = _CANCELED_BY.match(job.exception.note)
        row.reason = found[0] if found else ""
    return row
