"""Whether a guest may submit a job, and the bounds that keep them from crowding out others."""

import contextlib
import errno
import os
from collections import Counter
from collections.abc import Iterator

from fluxres.broker.context import Context
from fluxres.broker.module import Request
from fluxres.config.access import allows_guest_jobs
from fluxres.config.jobs import job_settings
from fluxres.imp.protocol import MAX_SIGNED_BYTES
from fluxres.messages.jobs import DEFAULT_URGENCY, WAITABLE, Submit
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError
from fluxres.model.jobspec import MAX_ATTEMPTS, Jobspec
from fluxres.model.shell_options import GUEST_OUTPUT_LIMIT_BYTES, OUTPUT_LIMIT_BYTES
from fluxres.model.signature import Signed, unwrap
from fluxres.model.size import format_size
from fluxres.modules.job_manager.events import Submission
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.wire.errors import with_facts

MAX_ACTIVE_JOBS = 20_000
MAX_ACTIVE_BYTES = 64 * 2**20  # Of rank 0's memory, for names, items, constraints and dependencies.
STORED_BYTES_PER_DAY = 2**30
MAX_FOLLOWED_JOBS = 1_000_000  # Over all of a guest's open listings and waits.
MAX_GRACE_S = 60.0  # Unless the site's own is longer. A job has this long past its time limit.

_EVENT_BYTES = 256
_EVENTS_PER_JOB = 12
_DAY_S = 86400.0


def is_guests(request: Request) -> bool:
    """Whether the caller's jobs run as another user than the brokers do."""
    return not request.is_owner and request.userid != os.geteuid()


def read_signed(text: str, request: Request) -> Signed:
    """The socket has proven who asks. The signature is for the root service, which verifies it."""
    if (claim := unwrap(text)).userid != request.userid:
        raise OSError(errno.EPERM, f"the request is signed by user {claim.userid}, not by you")
    return claim


def signature_to_keep(text: str, request: Request) -> str:
    """`text`, if the root service will need it. An instance that runs as root needs none."""
    if not is_guests(request) or os.geteuid() == 0:
        return ""
    if not text or read_signed(text, request).mechanism != "munge":
        refusal = "a guest's job must be signed with MUNGE: use fluxres, or flux with flux-security"
        raise with_facts(OSError(errno.EPERM, refusal), needs_signature=True)
    if len(text) > MAX_SIGNED_BYTES:
        raise InputError(f"a signed request may have {MAX_SIGNED_BYTES} bytes: split or trim it")
    return text


def check_urgency(urgency: int, request: Request, present: int = DEFAULT_URGENCY) -> None:
    if not request.is_owner and urgency > (most := max(DEFAULT_URGENCY, present)):
        raise OSError(errno.EPERM, f"only the owner may give an urgency above {most}")


def _weight(submission: Submission) -> int:
    return len(submission.name) + len(submission.constraints) + 100 * len(submission.dependencies)


class GuestJobs:
    def __init__(self, context: Context, jobs: Jobs) -> None:
        self._config, self._clock = context.config, context.clock
        self._counts, self._bytes = Counter[int](), Counter[int]()  # Of active jobs, by user.
        self._followed = Counter[int]()  # By user.
        self._weights: dict[int, int] = {}  # Of each job that is counted.
        self._debts: dict[
            int, tuple[float, float]
        ] = {}  # Each user's stored bytes, and as of when.
        jobs.on_ended.append(self._uncount)
        for job in jobs.active.values():
            if job.submission.is_guests and job.state is not State.NEW:
                self.count(job)

    def check_may_submit(self, request: Request) -> None:
        if request.is_owner:
            return
        if not allows_guest_jobs(self._config.site.config):
            text = "guests may only read here: the owner has not set access.allow-guest-jobs"
            raise OSError(errno.EPERM, text)
        if request.userid == 0 and is_guests(request):
            raise OSError(errno.EPERM, "no guest's job runs as root: submit it as another user")

    def check_options(self, submit: Submit, spec: Jobspec, request: Request) -> None:
        check_urgency(submit.urgency, request)
        if request.is_owner:
            return
        if submit.flags & WAITABLE:
            raise OSError(errno.EPERM, "only the owner may submit a waitable job")
        if GUEST_OUTPUT_LIMIT_BYTES < spec.options.output_limit_bytes != OUTPUT_LIMIT_BYTES:
            most = format_size(GUEST_OUTPUT_LIMIT_BYTES)
            raise InputError(f"{most} of a guest's output is kept at most: use --output")
        most_s = max(MAX_GRACE_S, job_settings(self._config.site.config).grace_s)
        if (spec.grace_s or 0) > most_s:
            text = f"a guest's grace period may be {format_duration(most_s)} at most"
            raise InputError(f"{text}: use --signal to be warned before the time limit")

    def check_may_requeue(self, job: Job, request: Request) -> None:
        """Each attempt stays in rank 0's memory, and in the job log."""
        if not request.is_owner and len(job.attempts) >= MAX_ATTEMPTS:
            text = f"job {job.id} has run {MAX_ATTEMPTS} times, which is a guest's limit"
            raise OSError(errno.EDQUOT, f"{text}: submit it anew")
        self.charge(request, _EVENTS_PER_JOB * _EVENT_BYTES)

    @contextlib.contextmanager
    def making_room(
        self, submission: Submission, submit: Submit, request: Request
    ) -> Iterator[None]:
        """Counts the jobs while they are being stored. After that, `count` does."""
        userid, count = request.userid, submission.count * submission.is_guests
        size = count and count * _weight(submission) + sum(map(len, submit.items or ()))
        if count and self._counts[userid] + count > MAX_ACTIVE_JOBS:
            text = (
                f"a guest may have {MAX_ACTIVE_JOBS} jobs queued or running: submit fewer at once"
            )
            raise OSError(errno.EDQUOT, text)
        if count and self._bytes[userid] + size > MAX_ACTIVE_BYTES:
            text = f"the items and conditions of your jobs are over {format_size(MAX_ACTIVE_BYTES)}"
            raise OSError(errno.EDQUOT, f"{text}: wait for some to end")
        attempts = count * (1 + submission.retry + submission.requeue)  # Paid for in advance.
        self.charge(request, size + attempts * _EVENTS_PER_JOB * _EVENT_BYTES)
        self._counts[userid] += count
        self._bytes[userid] += size
        try:
            yield
        finally:
            self._counts[userid] -= count
            self._bytes[userid] -= size

    @contextlib.contextmanager
    def following(self, request: Request, count: int) -> Iterator[None]:
        """For a request that has so many jobs in a table of its own, until its reader is done."""
        count, followed = 0 if request.is_owner else count, self._followed
        if count and followed[request.userid] + count > max(count, MAX_FOLLOWED_JOBS):
            text = f"your open listings and waits cover over {MAX_FOLLOWED_JOBS} jobs"
            raise OSError(errno.EAGAIN, f"{text}: let some end")
        followed[request.userid] += count
        try:
            yield
        finally:
            followed[request.userid] -= count

    def active_jobs(self, userid: int) -> int:
        return self._counts[userid]

    def count(self, job: Job) -> None:
        if job.id not in self._weights:
            self._weights[job.id] = _weight(job.submission) + len(job.item or "")
            self._counts[job.userid] += 1
            self._bytes[job.userid] += self._weights[job.id]

    def _uncount(self, job: Job) -> None:
        if (weight := self._weights.pop(job.id, None)) is not None:
            self._counts[job.userid] -= 1
            self._bytes[job.userid] -= weight

    def charge(self, request: Request, more_bytes: int = 0) -> None:
        """For a request that adds to the store. What a guest has added is forgiven over a day."""
        if request.is_owner:
            return
        now = self._clock.monotonic()
        debt, then = self._debts.get(request.userid, (0.0, now))
        debt = max(0.0, debt - (now - then) / _DAY_S * STORED_BYTES_PER_DAY)
        debt += 2 * len(request.message.payload or b"") + _EVENT_BYTES + more_bytes
        if debt > STORED_BYTES_PER_DAY:
            text = f"a guest may add {format_size(STORED_BYTES_PER_DAY)} a day to the job log"
            raise OSError(
                errno.EDQUOT, f"{text}: try later, or with fewer jobs, retries or variables"
            )
        self._debts[request.userid] = debt, now
