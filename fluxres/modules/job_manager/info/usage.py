"""`fluxres usage`. Whole days come from the stored sums, and parts of a day from single jobs."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterable

from fluxres.broker.clock import Clock
from fluxres.broker.module import Request, rpc
from fluxres.messages import usage as msg
from fluxres.model.errors import InputError
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.slices import slices
from fluxres.modules.job_manager.usage import Totals, UsageTotals, day_of

_JOBS_PER_QUERY = 500
_EVENTS_AT_ONCE = 16
_HOUR_S = 3600


class _Sums:
    """The totals of each user, account or queue. With `only`, they are of that user's jobs."""

    def __init__(self, by: str, only: int | None) -> None:
        self.groups = defaultdict[object, Totals](Totals)
        self._field, self._only = "userid" if by == "user" else by, only

    def add_days(self, rows: Iterable[Totals], first: float, stop: float) -> None:
        for row in rows:
            if first <= row.day < stop and self._only in (None, row.userid):
                self.groups[getattr(row, self._field)].add(row)

    def add_job(self, job: Job, since: float, until: float, *, has_ended: bool) -> None:
        if self._only in (None, job.userid):
            name = job.userid if self._field == "userid" else getattr(job.submission, self._field)
            (totals := self.groups[name]).charge(job, since, until)
            if has_ended and since <= job.t_end < until:
                totals.count(job)


class UsageReports:
    def __init__(self, jobs: Jobs, access: Access, clock: Clock) -> None:
        self._jobs, self._access, self._clock = jobs, access, clock
        self._one_at_a_time = asyncio.Lock()
        jobs.on_ended.append(self._on_ended)

    def _on_ended(self, job: Job) -> None:
        if (ledger := self._jobs.settings.ledger).is_due(job.t_end):
            self._jobs.log.post(UsageTotals(list(ledger.pending.values())))

    @rpc(msg.Usage, guests=True)
    async def usage(self, query: msg.Usage, request: Request) -> msg.UsageReport:
        since, until = query.since or 0.0, math.inf if query.until is None else query.until
        if since >= until:
            raise InputError("the period is empty: give a --since that is before --until")
        sums = _Sums(query.by, request.userid if self._access.is_confined(request) else None)
        report_since, report_until = query.since, query.until
        async with self._one_at_a_time:
            if since < (now := self._clock.time()):
                asked = since, until if until < now else math.inf
                since, until = await self._widened(*asked)
                await self._add_up(sums, since, until)
                report_since = query.since if since == asked[0] else since
                report_until = query.until if until == asked[1] else until
        total, rows = Totals(), [_row(str(name), totals) for name, totals in sums.groups.items()]
        for totals in sums.groups.values():
            total.add(totals)
        rows = sorted((r for r in rows if r.jobs or r.core_hours), key=lambda r: -r.core_hours)
        return msg.UsageReport(report_since, report_until, rows, _row("", total))

    async def _widened(self, since: float, until: float) -> tuple[float, float]:
        """A day can be cut only if all jobs that ended after the cut are still kept."""
        settings = self._jobs.settings
        if (
            sum(sum(t.ended.values()) for t in settings.ledger.tallies.values())
            <= settings.inactive
        ):
            return since, until
        oldest = await self._jobs.log.query("SELECT t_end FROM derived ORDER BY t_end LIMIT 1")
        kept_from = oldest[0][0] if oldest else self._clock.time()
        if 0 < since < kept_from:
            since = max(day_of(since)[0], 0.0)
        if (
            until < math.inf
            and (day := day_of(until))[0] < until
            and max(day[0], since) < kept_from
        ):
            until = day[1]
        return since, until

    async def _add_up(self, sums: _Sums, since: float, until: float) -> None:
        jobs, ledger, now = self._jobs, self._jobs.settings.ledger, self._clock.time()
        first = since if not since or day_of(since)[0] == since else day_of(since)[1]
        stop = until if until == math.inf else day_of(until)[0]
        cuts = [(since, first), (stop, until)] if first <= stop else [(since, until)]
        # All that is in memory is taken in one step, so that a job that ends meanwhile counts once.
        sums.add_days(ledger.pending.values(), first, stop)
        stored = [s.seq for s in ledger.stored if s.last_day >= first and s.first_day < stop]
        active, next_id = set(jobs.active), jobs.settings.next_id
        for job in jobs.active.values():
            if job.attempts:
                sums.add_job(job, since, min(until, now), has_ended=False)
        await jobs.settled()
        async for seqs in slices(stored, _EVENTS_AT_ONCE):
            for rows in await asyncio.gather(*map(self._read_totals, seqs)):
                sums.add_days(rows, first, stop)
        for start, end in cuts:
            if start < end:
                sql = "SELECT subject FROM derived WHERE t_end >= ? AND t_start < ?"
                found = await jobs.log.query(sql, [start, end])
                ids = (id_ for (id_,) in found if id_ < next_id and id_ not in active)
                async for some in slices(ids, _JOBS_PER_QUERY):
                    for job in await jobs.find_all(some):
                        sums.add_job(job, start, end, has_ended=True)

    async def _read_totals(self, seq: int) -> list[Totals]:
        """A store that was recovered may lack the event."""
        for record in (await self._jobs.log.read(seq - 1))[:1]:
            if record.seq == seq and isinstance(record.event, UsageTotals):
                return record.event.rows
        return []


def _row(name: str, t: Totals) -> msg.UsageRow:
    results = t.completed, t.failed, t.canceled, t.timeout
    return msg.UsageRow(
        name,
        sum(results),
        *results,
        core_hours=t.core_s / _HOUR_S,
        gpu_hours=t.gpu_s / _HOUR_S,
        licence_hours={pool: unit_s / _HOUR_S for pool, unit_s in sorted((t.pools or {}).items())},
        mean_wait_s=_ratio(t.wait_s, t.started),
        max_wait_s=t.max_wait_s if t.started else None,
        cpu_efficiency=_ratio(t.cpu_s, t.cpu_asked_s),
        memory_efficiency=_ratio(t.byte_s, t.byte_asked_s),
        time_efficiency=_ratio(t.run_s, t.run_asked_s),
    )


def _ratio(amount: float, whole: float) -> float | None:
    return amount / whole if whole else None
