"""Runs in the tree of brokers: sessions, leftovers, lost ranks and reloads."""

import pytest

from fluxres.messages.exec import Abandon, Finished, Forget, Leftover, Settle, Started
from fluxres.model.idset import IdSet
from tests.instance import PATIENCE_S
from tests.modules.job_exec.counter import WITH_COUNTER
from tests.modules.job_exec.manager import Manager, nodes, order
from tests.processes import is_alive, numbers


def test_a_new_session_repeats_the_reports_and_a_repeated_start_runs_nothing(jobs, tmp_path):
    key = jobs.start("echo 1 >>ran; exit 2", ranks="1-4")
    jobs.wait(key)
    before = jobs.reports[key]
    jobs.follow(key)
    jobs.resume(jobs.last)
    jobs.wait(key)
    assert jobs.reports[key] == before and len(before) == 3
    assert len(numbers(tmp_path / "ran")) == 4


def test_a_run_that_a_session_does_not_want_is_ended_and_reported_once(jobs, gate):
    key = jobs.start(gate.script, ranks="0,2-3", start={"name": "old"})
    pids = gate.await_tasks(3)
    jobs.follow()
    for rank in (0, 2, 3):
        jobs.client.call(Settle(), rank=rank, timeout_s=PATIENCE_S)
    assert not any(map(is_alive, pids))
    leftover = jobs.wait(key, Leftover)
    assert leftover.name == "old" and 0 in leftover.ranks and jobs.reports[key] == [leftover]


def test_a_run_finishes_without_a_rank_that_is_abandoned(instance, tmp_path, gate):
    flux = instance(*nodes(4), "--fanout", 2)
    jobs = Manager(flux, tmp_path)
    keys = [jobs.start(gate.script, ranks=ranks) for ranks in ("0-3", "3")]
    pids = gate.await_tasks(5)
    flux.kill(3)
    jobs.send(*(Abandon(key, IdSet([3])) for key in keys))
    assert [jobs.wait(key).unconfirmed for key in keys] == [IdSet([3])] * 2
    assert sum(map(is_alive, pids)) <= 2


def test_a_job_goes_on_when_a_router_above_it_dies(instance, tmp_path, gate):
    flux = instance(*nodes(5), "--fanout", 2)
    jobs = Manager(flux, tmp_path)
    key = jobs.start(f"{gate.script}; echo $FLUX_TASK_RANK", ranks="2-4", output="out")
    gate.await_tasks(3)
    flux.kill(1)
    gate.open()
    assert jobs.outcome(key) == (0, "", "") and sorted(numbers(tmp_path / "out")) == [0, 1, 2]


def reload_exec(flux, rank):
    flux.cli("module", "reload", "--force", "--rank", rank, "exec")


def test_a_reload_fails_the_jobs_of_that_rank_only(instance, tmp_path, gate):
    flux = instance(*nodes(5), "--fanout", 2)
    jobs = Manager(flux, tmp_path)
    on_router, below = (jobs.start(gate.script, ranks=ranks) for ranks in ("1-2", "3-4"))
    gate.await_tasks(4)
    assert "--force" in flux.cli("module", "reload", "--rank", 1, "exec", check=False).stderr
    reload_exec(flux, 1)
    assert jobs.outcome(on_router)[1:] == ("node-failure", "rank 1: its exec module was stopped")
    gate.open()
    assert jobs.outcome(below) == (0, "", "")


@pytest.mark.parametrize("ranks", ["1", "1-2"])
def test_a_resumed_run_is_taken_up_or_started_but_never_run_twice(instance, tmp_path, gate, ranks):
    flux = instance(*nodes(3))
    jobs, count = Manager(flux, tmp_path), len(IdSet.parse(ranks))
    starts = {
        name: order(f"echo 1 >>{name}; {more}", tmp_path, ranks=where)
        for name, where, more in [
            ("running", ranks, gate.script),
            ("finished", ranks, ""),
            ("lost", "0", gate.script),
            ("unsent", ranks, ""),
        ]
    }
    jobs.send(starts["running"], starts["finished"], starts["lost"])
    gate.await_tasks(count + 1)
    finished = jobs.wait(starts["finished"].key)
    reload_exec(flux, 0)
    jobs.follow(*(start.key for start in starts.values()))
    for start in starts.values():
        jobs.resume(start)
    jobs.wait(starts["running"].key, Started)
    assert not jobs.find(starts["running"].key, Finished)
    gate.open()
    kinds = {name: jobs.outcome(start.key)[1] for name, start in starts.items()}
    assert kinds == {"running": "", "finished": "", "lost": "node-failure", "unsent": ""}
    assert jobs.wait(starts["finished"].key).time == finished.time
    assert [len(numbers(tmp_path / name)) for name in starts] == [count, count, 1, count]


def test_a_job_costs_rank_0_messages_by_its_children_and_not_by_its_ranks(instance, tmp_path):
    jobs = Manager(instance(*nodes(23), "--fanout", 2, env=WITH_COUNTER), tmp_path)
    key = jobs.start("echo $FLUX_TASK_RANK; exit 1", ranks="1-22", each=4, output="out")
    assert jobs.outcome(key) == (1, "", "")
    jobs.send(Forget(key))
    assert sorted(numbers(tmp_path / "out")) == list(range(88))
    # The first rank's stream has up to 5, and each child's 3, with 3 more for CPUs and the release.
    assert jobs.client.rpc("counter.take")["messages"] <= 5 + 2 * (3 + 3)
