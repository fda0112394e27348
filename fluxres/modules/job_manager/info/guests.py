"""What guests see of jobs: no command, and no text that a program or a provider wrote."""

import errno
import re

from fluxres.broker.context import Config
from fluxres.broker.module import Request
from fluxres.messages.jobs import Row
from fluxres.modules.job_manager.job import Job

# The reasons that hold only our own words and figures, as far as they match.
_PUBLIC_REASON = re.compile(
    r"waits for (resources|nodes that are).*|it would run into .*|is held"
    r"|waits for [^:;(]*|exit status \d+( \(signal \d+\))?|canceled by user \d+|ending"
)


def check_may_list(request: Request, config: Config) -> None:
    """In private mode a guest sees only their own jobs, and guests cannot submit any."""
    if not request.is_owner and config.settings.allows("private-mode"):
        raise OSError(errno.EPERM, "only the owner may see jobs here: access.private-mode is set")


def public_name(job: Job) -> str:
    """A job's name may have been made from its command, or from its line in a sweep."""
    return "" if "{}" in job.submission.name or not job.submission.name else job.name


def public_row(job: Job, row: Row) -> Row:
    reason = _PUBLIC_REASON.match(row.reason)
    row.name, row.item, row.reason = public_name(job), None, reason[0].rstrip() if reason else ""
    return row
