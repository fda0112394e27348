"""How long `fluxres usage` takes over a year of a million jobs.

Run as `python -m benchmarks.usage`. The store gets each job's row and the daily sums, as an
instance would leave them. It lacks the jobs' own events, which the command never reads.
"""

import argparse
import contextlib
import json
import os
import random
import tempfile
import time
from collections.abc import Iterator

import psutil

from benchmarks.common import FLUXRES, expect, instance, medians_s
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.definition import DEFINITION
from fluxres.modules.job_manager.job import Attempt, Job
from fluxres.modules.job_manager.table import JobTable, row_of_ended
from fluxres.modules.job_manager.usage import UsageTotals
from fluxres.store.checkpoint import whole_batch
from fluxres.store.draft import Draft
from fluxres.store.tables import Batch, Tables

GOAL_S = 1.0
YEAR_S = 365 * 86400
_ROWS_PER_COMMIT = 50_000


def ended_jobs(count: int, users: int, now: float) -> Iterator[Job]:
    """Each user is as likely as the next to send a job to each of three queues."""
    rng = random.Random(1)
    for id_ in range(1, count + 1):
        t_end, userid = now - YEAR_S * (1 - id_ / (count + 1)), 1000 + rng.randrange(users)
        run_s, cores = 10 ** rng.uniform(1, 5), rng.choice([1, 8, 64])
        asked = ev.Submission(
            *("jobspec", "environment", id_),
            queue=rng.choice(["batch", "debug", "gpu"]),
            account=f"account{userid % 10}",
            duration_s=2 * run_s,
            slots=cores,
            pools=(("matlab", 1),) * (id_ % 10 == 0),
        )
        held = ev.Allocation("0", "n0", 1, cores, 0, cores, t_end - run_s)
        run = Attempt(held, outcome=ev.Outcome(cpu_s=run_s), t_end=t_end)
        t_submit = held.starttime - rng.expovariate(1 / 600)
        yield Job(id_, asked, userid, 16, t_submit, attempts=(run,), t_end=t_end)


def write_store(statedir: str, jobs: Iterator[Job], now: float) -> None:
    draft, rows = Draft(DEFINITION, JobTable(), 0, now, applies=True), []
    settings = draft.state.settings
    for job in jobs:
        settings.ledger.on_ended(job)
        if settings.ledger.is_due(job.t_end):
            draft.post(UsageTotals(list(settings.ledger.pending.values())))
        rows.append(row_of_ended(job))
    settings.submitted = settings.inactive = len(rows)
    draft.post(ev.SkipIds(len(rows) + 1))
    with contextlib.closing(Tables(os.path.join(statedir, DEFINITION.file))) as tables:
        tables.commit(whole_batch(DEFINITION, draft.state, draft.seq, draft.records, ()))
        for at in range(0, len(rows), _ROWS_PER_COMMIT):
            tables.commit(Batch(derived=rows[at : at + _ROWS_PER_COMMIT]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--users", type=int, default=60)
    options, now = parser.parse_args(), time.time()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as statedir:
        write_store(statedir, ended_jobs(options.jobs, options.users, now), now)
        with instance(FLUXRES, "--statedir", statedir) as running:
            report = json.loads(running.run(FLUXRES, "usage", "--json"))
            expect(report["total"]["jobs"], options.jobs)
            broker = psutil.Process(running.pid(0))
            for words in ("", "--by account", "--since -30d", "--since -364d --until -1d"):
                command, before = (FLUXRES, "usage", *words.split()), sum(broker.cpu_times()[:2])
                (wall_s,) = medians_s([lambda command=command: running.run(*command)], 3)
                cpu_s = (sum(broker.cpu_times()[:2]) - before) / 3
                print(
                    f"usage {words:26} {wall_s:.2f} s (goal {GOAL_S:g}); rank 0: {cpu_s:.2f} s CPU"
                )


if __name__ == "__main__":
    main()
