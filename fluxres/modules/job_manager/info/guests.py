"""What guests see of others' jobs: no command, and no text that a program or a provider wrote."""

import re

from fluxres.broker.module import Request
from fluxres.messages.jobs import Row
from fluxres.modules.job_manager.access import is_own
from fluxres.modules.job_manager.job import Job, State

# The reasons that hold only our own words and figures, as far as they match.
_PUBLIC_REASON = re.compile(
    r"waits for (resources|nodes that are).*|it would run into .*|is held"
    r"|waits for [^:;(]*|exit status \d+( \(signal \d+\))?|canceled by user \d+|ending"
)


def public_name(job: Job) -> str:
    """A job's name may have been made from its command, or from its line in a sweep."""
    return "" if "{}" in job.submission.name or not job.submission.name else job.name


def public_row(job: Job, row: Row) -> Row:
    row.name, row.item, row.reason = public_name(job), None, _public_reason(row.reason)
    return row


def name_for(request: Request, job: Job) -> str:
    return job.name if is_own(request, job) else public_name(job)


def row_for(request: Request, job: Job, row: Row) -> Row:
    """What a job waits for may repeat a provider's error, even for the job's own user."""
    if not is_own(request, job):
        return public_row(job, row)
    if not request.is_owner and job.submission.pools and job.state < State.RUN:
        row.reason = _public_reason(row.reason)
    return row


def _public_reason(reason: str) -> str:
    found = _PUBLIC_REASON.match(reason)
    return found[0].rstrip() if found else ""
