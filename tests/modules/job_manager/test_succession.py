"""The next of equal jobs takes over an ended job's resources, if the scheduler allows that."""

from itertools import pairwise

import pytest

from tests.instance import wait_for
from tests.modules.job_manager.raw_scheduler import SUCCESS, r_of
from tests.modules.job_manager.work import await_all, ended, events, nodes, row, states, submit

NEWEST_FIRST = """
from fluxres.sched.backfill import Backfill

class NewestFirst(Backfill):
    def schedule(self):
        for job in reversed(list(self.queue)):
            if placement := self.free.find(job):
                self.start(job, placement)
"""


async def first_runs(raw, count, **ready):
    """Job 1 gets core 2. Returns the requests for the jobs that wait."""
    await raw.shake_hands(**{"succession": True} | ready)
    first, *others = [await raw.expect("sched.alloc", id_ + 1) for id_ in range(count)]
    await raw.answer(first, SUCCESS, R=r_of("2"))
    return others


async def told(raw, count):
    """The next pairs of an ended job and its successor, and the last request that had one."""
    pairs = []
    while len(pairs) < count:
        request = await raw.next()
        assert request.topic == "sched.succession"
        pairs += [tuple(entry[:2]) for entry in request.json()["jobs"]]
    return pairs, request


def time_of(client, id_, name):
    return next(event["timestamp"] for event in events(client, id_) if event["name"] == name)


async def test_equal_jobs_follow_each_other_on_one_grant(flux, raw):
    client = flux.client()
    submit(client, 'test "$FLUXRES_TASK_CORES" = 2', cc="1-3", duration_s=600)
    await first_runs(raw, 3)
    pairs, last = await told(raw, 2)
    assert pairs == [(1, 2), (2, 3)]
    await raw.expect("sched.free", 3)
    assert states(client) == ["completed"] * 3
    assert time_of(client, 1, "clean") <= time_of(client, 2, "alloc")
    start = row(client, 3)["t_start"]
    assert last.json()["jobs"][-1][2:] == [start, start + 600]


@pytest.mark.parametrize(
    ("script", "waiting"),
    [
        ("false", [{}]),
        ("true", [{"cores": 2}]),
        ("true", [{}, {"duration_s": 5}]),
        ("true", [{}, {"urgency": 20}]),
    ],
)
async def test_the_scheduler_decides_after_a_failure_or_among_different_jobs(
    flux, raw, script, waiting
):
    client = flux.client()
    await raw.shake_hands(succession=True)
    first = await raw.expect("sched.alloc", submit(client, script))
    for spec in waiting:
        await raw.expect("sched.alloc", submit(client, **spec))
    await raw.answer(first, SUCCESS, R=r_of("2"))
    await raw.expect("sched.free", 1)
    assert set(states(client)[1:]) == {"queued"}


@pytest.mark.parametrize("command", ["resource drain 0", "queue stop", "job hold 2"])
async def test_no_job_succeeds_that_may_not_start(flux, raw, gate, command):
    client = flux.client()
    submit(client, gate.script, cc="1-2")
    await first_runs(raw, 2)
    flux.cli(*command.split())
    if "drain" not in command:
        await raw.expect("sched.cancel", 2)
    gate.open()
    await raw.expect("sched.free", 1)
    assert states(client) == ["completed", "queued"]


async def test_a_scheduler_that_did_not_allow_it_decides_every_start(flux, raw):
    submit(client := flux.client(), cc="1-2")
    await first_runs(raw, 2, succession=False)
    await raw.expect("sched.free", 1)
    assert states(client) == ["completed", "queued"]


async def test_a_grant_for_a_successor_is_void_and_the_scheduler_may_catch_up(flux, raw, gate):
    client = flux.client()
    submit(client, f'test "$FLUXRES_JOB_CC" = 1 || {{ {gate.script}; }}', cc="1-4")
    second, third, _ = await first_runs(raw, 4)
    _, notice = await told(raw, 1)
    await raw.answer(second, SUCCESS, R=r_of("0"))
    gate.open()
    freed = (await raw.expect("sched.free", 2)).json()
    assert freed["R"]["execution"]["R_lite"][0]["children"] == {"core": "2"}
    assert row(client, 3)["state"] == "queued"
    await raw.send(notice.reply(None))
    await raw.answer(third, SUCCESS, R=r_of("0"))
    assert (await told(raw, 1))[0] == [(3, 4)]


async def test_a_new_scheduler_finds_the_successor_in_its_hello(flux, raw, gate):
    client = flux.client()
    submit(client, f'test "$FLUXRES_JOB_CC" = 1 || {{ {gate.script}; }}', cc="1-2")
    await first_runs(raw, 2)
    ended(client, 1)
    running, _ = await raw.shake_hands(succession=True)
    assert [job["id"] for job in running] == [2]


def test_a_sweep_with_failures_shares_no_core_and_leaves_none_booked(flux, tmp_path):
    client, script = flux.client(), "echo $FLUXRES_TASK_CORES >$FLUXRES_JOB_ID"
    submit(client, f"{script}; test $((FLUXRES_JOB_CC % 7)) != 0", cc="1-140", cwd=tmp_path)
    jobs = await_all(client)
    assert [job["cc"] for job in jobs if job["state"] != "completed"] == list(range(7, 141, 7))
    for core in "0123":
        on_it = [job for job in jobs if (tmp_path / str(job["id"])).read_text() == f"{core}\n"]
        assert all(one["t_end"] <= other["t_start"] for one, other in pairwise(on_it))
    assert ended(client, submit(client, cores=4)) == ("completed", "")


def test_a_subclass_of_the_default_scheduler_keeps_its_own_order(instance, tmp_path, gate):
    (plugin := tmp_path / "newest.py").write_text(NEWEST_FIRST)
    client = instance(*nodes(cores="0"), "--sched", str(plugin)).client()
    submit(client, gate.script)
    wait_for(lambda: states(client) == ["running"])
    submit(client, cc="1-3")
    gate.open()
    jobs = sorted(await_all(client), key=lambda job: job["t_start"])
    assert [job["id"] for job in jobs] == [1, 4, 3, 2]
