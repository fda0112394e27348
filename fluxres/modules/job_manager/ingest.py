"""Takes jobs in: checks a request, and stores its jobs, all or none."""

import contextlib
import errno
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from msgspec.structs import replace

from fluxres.broker.module import Request, rpc
from fluxres.messages.jobs import Submit, SubmitSigned, Submitted
from fluxres.model.errors import InputError, quote
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Jobspec
from fluxres.model.signature import unpack_jobs
from fluxres.model.templates import ID_VALUES, values_in
from fluxres.modules.job_manager import depend, guest_jobs
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.policy.admission import Admission, check_duration, check_size
from fluxres.modules.job_manager.policy.limits import UsageLimits
from fluxres.modules.job_manager.slices import slices
from fluxres.modules.job_manager.submission import split_environment, summarize
from fluxres.modules.job_manager.table import MAX_ACTIVE_JOBS, JobTable
from fluxres.store.eventlog import Draft
from fluxres.store.events import Blob

MAX_TASKS = 2**20
MAX_JOBSPEC_BYTES = 4 * 2**20
MAX_ITEM_BYTES = 2**16

_JOBS_PER_COMMIT = 1000

Check = Callable[[ev.Submission], Awaitable[None]]
"""Another part's say in whether a job is accepted. It refuses by raising OSError."""

_Copy = tuple[int | None, str | None]  # A job's id of --cc, and its item.


def _copies_of(submit: Submit) -> list[_Copy]:
    cc = IdSet.parse(submit.cc, strict=False)
    if max(len(cc), len(submit.items or ())) > MAX_ACTIVE_JOBS:
        raise _too_many()
    if submit.items is None:
        return [(id_, None) for id_ in cc] or [(None, None)]
    if not submit.items or (cc and len(cc) != len(submit.items)):
        raise InputError("there must be at least one item, and with cc, one for each of its ids")
    for item in submit.items:
        if "\0" in item or len(item) > MAX_ITEM_BYTES:
            raise InputError(
                f"the item {quote(item)} has a NUL, or over {MAX_ITEM_BYTES} characters: mend it"
            )
    return list(zip(cc or range(1, len(submit.items) + 1), submit.items, strict=True))


def _shares_output(spec: Jobspec, copies: Sequence[_Copy]) -> bool:
    """Whether several jobs write to one named file. A tag that has no value is refused."""
    shares = False
    for path in filter(None, (spec.stdout.path, spec.stderr.path)):
        used = values_in(path, is_path=True)
        for name, value, flag in zip(("cc", "item"), copies[0], ("--cc", "a sweep"), strict=True):
            if name in used and value is None:
                raise InputError(f"{quote(path)} has a tag that only {flag} fills: leave it out")
        shares |= used.isdisjoint(ID_VALUES | {"cc", "item"})
    return shares and len(copies) > 1


def _too_many() -> OSError:
    text = f"at most {MAX_ACTIVE_JOBS} jobs may be queued or running: submit fewer at once"
    return OSError(errno.EAGAIN, text)


class Ingest:
    def __init__(
        self,
        jobs: Jobs,
        blobs: Blobs,
        admission: Admission,
        limits: UsageLimits,
        inventory: Inventory,
        access: Access,
        checks: Sequence[Check],
    ) -> None:
        self._access, self._guests = access, access.guests
        self._jobs, self._blobs, self._admission, self._limits = jobs, blobs, admission, limits
        self._inventory, self._checks = inventory, checks
        self._next_id = 1  # It runs ahead of the log's while submissions are being stored.
        self._in_flight = 0  # Jobs that have been accepted, and are not in the table yet.

    @rpc(Submit, guests=True)
    async def submit(self, submit: Submit, request: Request) -> Submitted:
        self._guests.check_may_submit(request)
        if submit.signed:
            jobspec, cc, items = unpack_jobs(guest_jobs.read_signed(submit.signed, request).payload)
            submit = replace(submit, jobspec=jobspec, cc=cc, items=items)
        return await self._accept(submit, request, self._check_fits)

    async def _check_fits(self, submission: ev.Submission) -> ev.Submission:
        await self._inventory.check_feasible(submission)
        return submission

    @rpc(SubmitSigned, guests=True)
    async def submit_signed(self, signed: SubmitSigned, request: Request) -> Submitted:
        self._guests.check_may_submit(request)
        jobspec, cc, items = unpack_jobs(guest_jobs.read_signed(signed.J, request).payload)
        submit = Submit(
            jobspec,
            cc,
            items,
            urgency=signed.urgency,
            keep=True,
            flags=signed.flags,
            signed=signed.J,
        )
        return await self._accept(submit, request, self._check_as_flux)

    async def _check_as_flux(self, submission: ev.Submission) -> ev.Submission:
        """Flux refuses a dependency that cannot be met, and accepts a job that cannot fit."""
        for description in submission.dependencies:
            if (id_ := depend.antecedent_of(description)) is not None and (
                note := depend.why_never(description, await self._jobs.find(id_))
            ):
                raise InputError(f"the dependency can never be met: {note}")
        try:
            return await self._check_fits(submission)
        except OSError:
            return replace(submission, is_too_large=True)

    async def _accept(
        self,
        submit: Submit,
        request: Request,
        last_check: Callable[[ev.Submission], Awaitable[ev.Submission]],
    ) -> Submitted:
        signed = guest_jobs.signature_to_keep(submit.signed, request)
        spec, queue, is_default = await self._admission.complete(submit.jobspec, request.userid)
        self._guests.check_options(submit, spec, request)
        copies = _copies_of(submit)
        jobspec, environment = split_environment(submit.jobspec)
        blobs = [jobspec, environment, *([Blob.of(signed.encode())] if signed else [])]
        if len(jobspec.data) + len(environment.data) > MAX_JOBSPEC_BYTES:
            raise InputError(f"the jobspec is over {MAX_JOBSPEC_BYTES} bytes: trim the environment")
        if submit.mode not in ev.MODES:
            raise InputError(f"no mode {quote(submit.mode)}: use one of {', '.join(ev.MODES)}")
        if submit.mode == ev.HELD and (spec.requeue or spec.retry):
            raise InputError("an allocation cannot run again: leave out --requeue and --retry")
        if submit.keep and submit.mode != ev.DETACHED:
            raise InputError("only a detached job's output can be kept: leave out the mode")
        base = ev.Submission(
            jobspec.digest,
            environment.digest,
            first_id=0,
            count=len(copies),
            mode=submit.mode,
            stdin=submit.keep or (submit.stdin and submit.mode != ev.DETACHED),
            keep=submit.keep,
            is_guests=guest_jobs.is_guests(request),
            signed=blobs[2].digest if signed else "",
            has_default_memory=is_default,
            shares_output=_shares_output(spec, copies),
        )
        submission = summarize(spec, queue, base)
        check_duration(submission, queue)
        check_size(submission, queue)
        await self._check(submission, request)
        submission = await last_check(submission)
        if len(self._jobs.active) + self._in_flight + submission.count > MAX_ACTIVE_JOBS:
            raise _too_many()
        event = ev.Submit(request.userid, submit.urgency, submit.flags, version=1)
        with (
            self._limits.making_room(submission, request.userid),
            self._guests.making_room(submission, submit, request),
        ):
            self._in_flight += len(copies)
            outcome = await self._jobs.carry_out(self._store(event, submission, copies, blobs))
        if isinstance(outcome, OSError):
            raise outcome
        return outcome

    async def _check(self, submission: ev.Submission, request: Request) -> None:
        for check in self._checks:
            await check(submission)
        named = [
            id_ for d in submission.dependencies if (id_ := depend.antecedent_of(d)) is not None
        ]
        try:
            for id_ in named:
                await self._access.find(id_, request)
        except FileNotFoundError as error:
            raise InputError(f"dependency: job not found: {error.strerror}") from None
        if submission.tasks > MAX_TASKS:
            raise InputError(f"the job has {submission.tasks} tasks, and the limit is {MAX_TASKS}")

    async def _store(
        self,
        event: ev.Submit,
        submission: ev.Submission,
        copies: list[_Copy],
        blobs: Sequence[Blob],
    ) -> Submitted | OSError:
        """Many jobs take several commits. None of them leaves NEW until all are on disk."""
        first = max(self._next_id, self._jobs.settings.next_id)
        self._next_id, stored = first + len(copies), 0
        origin = ev.attachment_of(ev.Origin(replace(submission, first_id=first)))

        def post(first_id: int, some: list[_Copy], draft: Draft[JobTable]) -> None:
            for id_, (cc, item) in enumerate(some, first_id):
                attachment = origin if cc is None else origin | {"cc": cc}
                if item is not None:
                    attachment["item"] = item
                draft.post(event, subject=id_, attachment=attachment, blobs=blobs)

        outcome: Submitted | OSError = Submitted(first, len(copies))
        try:
            async for some in slices(copies, _JOBS_PER_COMMIT):
                await self._jobs.log.submit(partial(post, first + stored, some))
                stored, self._in_flight = stored + len(some), self._in_flight - len(some)
        except OSError as error:
            self._in_flight -= len(copies) - stored
            if self._next_id == first + len(copies):  # Nobody has heard of the unused ids.
                self._next_id = first + stored
            cause = self._jobs.log.failure or error.strerror
            outcome = OSError(error.errno, f"nothing was submitted: {cause}")
        for blob in blobs:
            self._blobs.remember(blob.digest, blob.data)
        new = [self._jobs.active[id_] for id_ in range(first, first + stored)]
        with contextlib.suppress(OSError):  # The log has closed. The next start admits the rest.
            async for jobs in self._jobs.paced(new):
                for job in jobs:
                    self._admit(job, is_whole=stored == len(copies))
        return outcome

    def finish_admissions(self) -> None:
        """After a restart. Jobs leave NEW in order, so a whole request still has its last job."""
        active = self._jobs.active
        new = [job for job in active.values() if job.state is State.NEW]
        verdicts = [job.submission.first_id + job.submission.count - 1 in active for job in new]
        for job, is_whole in zip(new, verdicts, strict=True):
            self._admit(job, is_whole=is_whole)

    def _admit(self, job: Job, *, is_whole: bool) -> None:
        if not is_whole:
            self._jobs.post(job, ev.Invalidate())
            return
        if job.submission.is_guests:
            self._guests.count(job)
        for description in job.submission.dependencies:
            if description not in job.dependencies:
                self._jobs.post(job, ev.DependencyAdd(description))
        self._jobs.post(job, ev.Validate())
