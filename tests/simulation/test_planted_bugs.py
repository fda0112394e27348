"""Each test breaks the product in one way, and the simulation must find a seed that shows it."""

import asyncio
from functools import partial

import pytest
from msgspec.structs import replace

from fluxres.client.view import View
from fluxres.modules.job_exec.continuity import Continuity
from fluxres.modules.job_exec.output import SpoolReader
from fluxres.modules.job_exec.run import Run
from fluxres.modules.job_exec.shells import Shell
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.node_failures import NodeFailures
from fluxres.modules.job_manager.sched.bookings import Bookings
from fluxres.modules.job_manager.sched.link import SchedLink
from fluxres.modules.pool.leases import Leases
from fluxres.modules.resource.cleanup import Cleanup
from fluxres.modules.resource.state.drains import Drains
from fluxres.shell.brokerlink import BrokerLink
from fluxres.store.eventlog import EventLog
from tests.simulation import test_stories as stories
from tests.simulation.history import ENDS, FAIR, LOST, OUTPUT, TWICE, VIEWS
from tests.simulation.leases import HELD_TWICE
from tests.simulation.schedule import run_schedule


def _nothing(*_, **__):
    pass


def drain_is_acknowledged_before_its_commit(patch):
    submit = EventLog.submit

    def hasty(self, command):
        if "drain" not in command.__qualname__.lower():
            return submit(self, command)
        submit(self, command).cancel()
        (answer := asyncio.get_running_loop().create_future()).set_result(command(self.draft()))
        return answer

    patch(EventLog, "submit", hasty)


def restart_forgets_drains(patch):
    open_ = EventLog.open

    async def forgetful(self):
        await open_(self)
        if hasattr(self.state, "drains"):
            self.state = replace(self.state, drains=Drains())

    patch(EventLog, "open", forgetful)


def grants_are_not_checked(patch):
    patch(Bookings, "check_free", _nothing)


def returning_rank_is_not_cleaned_up(patch):
    on_members = Cleanup.on_members
    patch(Cleanup, "on_members", lambda self, lively, left: on_members(self, lively, left - left))


def run_that_a_restart_lost_is_started_again(patch):
    patch(Continuity, "age_s", 1e9)


def restart_forgets_which_signals_were_sent(patch):
    patch(Run, "_send_noted", Run.send)


def reader_that_comes_back_gets_the_output_again(patch):
    read = SpoolReader.read
    patch(SpoolReader, "read", lambda self, offset, follow: read(self, 0, follow))


def adopted_run_has_no_output_so_far(patch):
    adopt = Run.adopt

    def forgetful(self, note, reports, shell):
        return adopt(self, note, [r for r in reports if r[1][0] != "spooled"], shell)

    patch(Run, "adopt", forgetful)


def shell_does_not_wait_for_its_broker(patch):
    patch(BrokerLink, "_check_patience", lambda self: self._give_up("its broker is gone"))


def adopted_shell_is_never_dismissed(patch):
    patch(Shell, "release", _nothing)


def view_misses_the_snapshot_after_a_break(patch):
    reopen = View.reopen

    def stale(self):
        reopen(self)
        self.on_monitor = lambda response: (
            None if response.get("snapshot") and self.last.up else View.on_monitor(self, response)
        )

    patch(View, "reopen", stale)


def scheduler_is_not_told_of_freed_cores(patch):
    patch(SchedLink, "free", _nothing)


def restart_fails_every_running_job(patch):
    async def failing(self, nodes):
        for job in list(self._jobs.running.values()):
            lifecycle.fail(self._jobs, job, "restart", "rank 0 restarted")

    patch(NodeFailures, "take_up", failing)


def restart_forgets_leases(patch):
    run = Leases.run

    async def forgetful(self):
        for key in list(self.state.leases):
            self.release(key)
        await run(self)

    patch(Leases, "run", forgetful)


@pytest.mark.parametrize(
    ("plant", "invariant", "story"),  # A story stands in where random schedules take too long.
    [
        (drain_is_acknowledged_before_its_commit, LOST, None),
        (restart_forgets_drains, LOST, None),
        (grants_are_not_checked, TWICE, None),
        (
            returning_rank_is_not_cleaned_up,
            TWICE,
            stories.a_rank_returns_while_its_failed_job_is_dying,
        ),
        (
            run_that_a_restart_lost_is_started_again,
            TWICE,
            stories.a_broker_and_its_shell_are_killed,
        ),
        (restart_forgets_which_signals_were_sent, TWICE, stories.a_broker_dies_after_a_signal),
        (reader_that_comes_back_gets_the_output_again, OUTPUT, None),
        (adopted_run_has_no_output_so_far, OUTPUT, stories.a_broker_dies_as_a_job_ends),
        (shell_does_not_wait_for_its_broker, FAIR, None),
        (adopted_shell_is_never_dismissed, ENDS, stories.every_broker_is_away_as_the_job_ends),
        (view_misses_the_snapshot_after_a_break, VIEWS, None),
        (scheduler_is_not_told_of_freed_cores, ENDS, None),
        (restart_fails_every_running_job, FAIR, stories.every_broker_is_away_as_the_job_ends),
        (restart_forgets_leases, HELD_TWICE, stories.rank_0_restarts_while_a_job_waits_for_an_item),
    ],
)
def test_a_planted_bug_is_caught_and_its_seed_replays(plant, invariant, story):
    run = partial(run_schedule, story=story)
    with pytest.MonkeyPatch.context() as patches:
        plant(patches.setattr)
        outcomes = map(run, range(30 if story else 300))
        caught = next(o for o in outcomes if o.violation and o.violation.invariant == invariant)
        assert run(caught.seed).trace == caught.trace
    assert run(caught.seed).violation is None
