"""Each test breaks the product in one way, and the simulation must find a seed that shows it."""
# isort: skip_file

from functools import partial

import pytest
from fluxres.modules.exec.service import ExecModule
from fluxres.modules.jobs.joblog import JobLog
from fluxres.modules.jobs.ledger import Ledger
from fluxres.modules.jobs.schedlink import SchedLink
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.sensing.settler import Settler
from fluxres.modules.resource.values import restart
from fluxres.modules.resource.values.drains import Drains
from fluxres.modules.resource.values.state import Draft

from fluxres.client.view import View
from fluxres.modules.pool.leases import Leases
from tests.simulation import test_stories as stories
from tests.simulation.history import ENDS, FAIR, LOST, TWICE, VIEWS
from tests.simulation.leases import HELD_TWICE
from tests.simulation.schedule import run_schedule


def drain_is_acknowledged_before_its_commit(patch):
    submit = Reslog.submit

    async def hasty(self, command):
        submit(self, command).cancel()
        return command(Draft(self.state, 0.0))

    patch(Reslog, "submit", hasty)


def restart_forgets_drains(patch):
    replay = restart._replay

    def forgetful(*args, **options):
        return replay(*args, **options)._replace(drains=Drains.of([]))

    patch(restart, "_replay", forgetful)


def ledger_skips_its_check(patch):
    patch(Ledger, "check", lambda *_: None)


def returning_rank_is_not_settled(patch):
    ask = Settler._ask

    async def without_asking(self, rank):
        with pytest.MonkeyPatch.context() as once:
            once.setattr(self._module.caller, "rpc", lambda *_, **__: _done())
            await ask(self, rank)

    patch(Settler, "_ask", without_asking)


def run_that_a_restart_lost_is_started_again(patch):
    patch(ExecModule, "_check_never_began", lambda *_: None)


def view_misses_the_snapshot_after_a_break(patch):
    reopen = View.reopen

    def stale(self):
        reopen(self)
        self.on_monitor = lambda response: (
            None if response.get("snapshot") and self.last.up else View.on_monitor(self, response)
        )

    patch(View, "reopen", stale)


def new_scheduler_is_not_told_the_queue(patch):
    ready = SchedLink.ready

    def silent(self, *args):
        count, self._unsent = ready(self, *args), {}
        return count

    patch(SchedLink, "ready", silent)


def restart_fails_every_running_job(patch):
    open_ = JobLog.open

    async def failing(self):
        await open_(self)
        for job in self.table.running():
            self.record("end", id=job.id, state="failed", reason="rank 0 restarted")

    patch(JobLog, "open", failing)


def restart_forgets_leases(patch):
    run = Leases.run

    async def forgetful(self):
        for key in list(self.state.leases):
            self.release(key)
        await run(self)

    patch(Leases, "run", forgetful)


async def _done():
    return {}


STORIES = {  # For the bugs that random schedules take long to meet.
    returning_rank_is_not_settled: stories.a_rank_returns_while_its_failed_job_is_dying_elsewhere,
    restart_forgets_leases: stories.rank_0_restarts_while_a_job_waits_for_an_item,
}
FIRST_SEEDS = {  # Where the search begins. One that no longer shows its bug costs only time.
    restart_forgets_drains: 12,
    ledger_skips_its_check: 7,
    view_misses_the_snapshot_after_a_break: 7,
    restart_fails_every_running_job: 20,
}


@pytest.mark.parametrize(
    ("plant", "invariant"),
    [
        (drain_is_acknowledged_before_its_commit, LOST),
        (restart_forgets_drains, LOST),
        (ledger_skips_its_check, TWICE),
        (returning_rank_is_not_settled, TWICE),
        (run_that_a_restart_lost_is_started_again, TWICE),
        (view_misses_the_snapshot_after_a_break, VIEWS),
        (new_scheduler_is_not_told_the_queue, ENDS),
        (restart_fails_every_running_job, FAIR),
        (restart_forgets_leases, HELD_TWICE),
    ],
)
def test_a_planted_bug_is_caught_and_its_seed_replays(plant, invariant):
    run = partial(run_schedule, story=STORIES.get(plant))
    with pytest.MonkeyPatch.context() as patches:
        plant(patches.setattr)
        outcomes = map(run, range(FIRST_SEEDS.get(plant, 0), 1000))
        caught = next(o for o in outcomes if o.violation and o.violation.invariant == invariant)
        assert run(caught.seed).trace == caught.trace
    assert run(caught.seed).violation is None
