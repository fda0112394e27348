"""The job log, as the eventlog engine and `fluxres store` know it."""

import msgspec

from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.table import ENDED_JOBS, JobTable, Settings, apply
from fluxres.modules.job_manager.upgrade import upgrade
from fluxres.modules.job_manager.usage import UsageTotals
from fluxres.store.definition import Definition

DEFINITION: Definition[JobTable] = Definition(
    file="jobs.sqlite",
    events=(*ev.EVENTS, UsageTotals),
    empty=JobTable,
    apply=apply,
    pack=lambda table: ev.attachment_of(table.settings),
    unpack=lambda head: JobTable(msgspec.convert(head, Settings)),
    is_immutable=False,
    may_linger=frozenset({ev.Start, ev.Finish, ev.Release, ev.Free, ev.Clean}),
    keeps_history=True,
    events_per_checkpoint=10_000,
    entry=lambda table, job_id: table.active.get(job_id),
    entry_type=Job,
    restore=JobTable.restore,
    derived=ENDED_JOBS,
    upgrade=upgrade,
)
