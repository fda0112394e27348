"""What the base class offers a plugin, in the harness and on an instance."""

import math
import random

import pytest

from fluxres.model import InputError
from fluxres.model.jobspec import Demand
from fluxres.sched import Job, Scheduler
from fluxres.sched.fcfs import Fcfs
from fluxres.sched.harness import Harness, cluster
from fluxres.sched.loader import load
from tests.shared import ROOT

PREEMPTING = ROOT / "examples" / "preempting.py"


class Idle(Scheduler):
    def schedule(self):
        pass


def test_timers_wake_a_plugin_once_each_and_a_past_one_a_second_later():
    passes = []

    class Sleepy(Fcfs):
        def schedule(self):
            passes.append(self.now)
            for time in {0: [30, 10, 10, math.inf], 10: [5], 30: [90]}.get(self.now, []):
                self.wake_at(time)
            if self.now == 30:
                super().schedule()

    harness = Harness(Sleepy(), cluster(cores=1))
    harness.submit()
    harness.advance(100)
    assert passes == [0, 10, 11, 30, 90]


def test_run_ends_though_a_plugin_wakes_for_ever(monkeypatch):
    class Polling(Scheduler):
        def schedule(self):
            self.wake_at(self.now + 1)

    monkeypatch.setattr("fluxres.sched.harness._MAX_IDLE_PASSES", 50)
    harness = Harness(Polling(), cluster(cores=1))
    harness.submit()
    harness.run()
    assert (harness.now, harness.queued) == (50, [1])


def test_a_plugin_hears_how_each_run_went():
    heard = []

    class Listener(Fcfs):
        def on_finished(self, job, outcome):
            heard.append((job.queue, *outcome))

    harness = Harness(Listener(), cluster(2, cores=4))
    harness.submit(1, queue="a")
    harness.submit(2, queue="b", fails=True)
    harness.submit(9, queue="c", duration_s=3)
    canceled = harness.submit(queue="d")
    harness.submit(9, queue="e", preemptible=True, requires="rank:1")
    harness.submit(queue="f", requires="rank:1")
    harness.advance(4)
    harness.cancel(canceled)
    harness.fail("n1")
    harness.undrain("n1")
    harness.run()
    assert heard == [
        *[("a", "completed", 1), ("b", "failed", 2), ("c", "timeout", 3), ("d", "canceled", 4)],
        *[("e", "requeued", 4), ("f", "failed", 4), ("e", "completed", 9)],
    ]


def test_a_job_with_attributes_can_be_a_key():
    job = Job(1, Demand(), attributes={"user": {"deadline": 5}})
    assert {job: "mine"}[job] == "mine"


def test_the_example_preempts_only_what_allows_it_and_only_as_much_as_it_needs():
    harness = Harness(load(str(PREEMPTING)), cluster(cores=3))
    firm, old, young = (harness.submit(100, preemptible=allows) for allows in (False, True, True))
    harness.advance(10)
    urgent, too_wide = harness.submit(5, priority=21), harness.submit(5, cores=3, priority=20)
    harness.run()
    assert [(run.job.id, run.t_start, run.t_end) for run in harness.runs] == [
        *[(young, 0, 10), (urgent, 10, 15), (firm, 0, 100), (old, 0, 100)],
        *[(too_wide, 100, 105), (young, 105, 205)],
    ]


@pytest.mark.parametrize(
    ("allows", "error", "text"),
    [(False, ValueError, "does not allow preemption"), (True, AssertionError, "without end")],
)
def test_a_preemption_that_cannot_be_right_fails_the_test(allows, error, text):
    class Fickle(Fcfs):
        def on_started(self, job_id, placement):
            self.preempt(self.running_jobs[job_id])

    harness = Harness(Fickle(), cluster(cores=1))
    harness.submit(5, preemptible=allows)
    with pytest.raises(error, match=text):
        harness.run()


def test_a_profile_has_limits_and_windows():
    harness = Harness(plugin := Fcfs(), cluster(2, cores=4, gpus=1))
    harness.submit(cores=3, gpus=1, duration_s=50)
    harness.submit(cores=2)
    harness.advance(10)
    harness.maintain("n1", 70, 90)
    profile = plugin.profile()
    assert [step[:3] for step in profile] == [(10, 3, 1), (50, 6, 2), (70, 4, 1), (90, 6, 2)]
    short, long = Job(8, Demand(5), 20), Job(9, Demand(5), 21)
    assert [profile.earliest(job) for job in (short, long, Job(7, Demand(7)))] == [50, 90, math.inf]
    profile.reserve(long, 100)
    assert profile.earliest(Job(6, Demand(2))) == 121
    profile.unreserve(long, 100)
    assert profile.earliest(Job(6, Demand(2))) == 10


@pytest.mark.parametrize("seed", range(10))
def test_a_copy_of_the_free_list_leaves_the_original_alone(seed):
    rng, plugin = random.Random(seed), Idle()
    Harness(plugin, cluster(6, cores=4, memory="8G"))
    jobs = [Job(i, Demand(rng.randint(1, 9), memory_bytes=2**30)) for i in range(12)]

    def fill(free, some):
        placed = [(job.id, p) for job in some if (p := free.find(job)) and not free.book(job.id, p)]
        return dict(placed)

    held = fill(plugin.free, jobs[:3])
    before = [plugin.free.find(job) for job in jobs]
    copy = plugin.free.copy()
    for job_id in [*held, *fill(copy, jobs[3:])]:
        copy.release(job_id)
    assert len(copy.idle) == 6 and copy.fits(Job(1, Demand(24, memory_bytes=2**31)))
    assert [plugin.free.find(job) for job in jobs] == before


@pytest.fixture
def tunable(tmp_path):
    (tmp_path / "p.py").write_text(
        "from fluxres.sched.fcfs import Fcfs\n"
        "class P(Fcfs):\n"
        "    def __init__(self, wait_s=60, n=1, share: float = 1, on=False, name='', more=None):\n"
        "        self.given = wait_s, n, share, on, name, more\n"
    )
    return str(tmp_path / "p.py")


def test_parameters_are_read_by_their_types(tunable):
    spec = f"{tunable}:P, Wait-s=2h,n = 3,share=.5,on=True,name=007,more=[1,2]"
    assert load(spec).given == (7200, 3, 0.5, True, "007", [1, 2])


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("m=1", "no parameter 'm': use wait_s, n, share"),
        ("n=1.5", "n: '1.5' is not a whole number"),
        ("share=nan", "share: 'nan' is not a number"),
        ("on=maybe", "neither true nor false"),
        ("wait_s=-1", "wait_s: bad duration"),
        ("n=1,n=2", "given twice"),
    ],
)
def test_a_bad_parameter_is_refused(tunable, suffix, text):
    with pytest.raises(InputError, match=text):
        load(f"{tunable},{suffix}")


@pytest.mark.parametrize(
    "act",
    [
        lambda h: h.submit(-1),
        lambda h: h.submit(math.nan),
        lambda h: h.submit(duration_s=-5),
        lambda h: h.submit(cores=0),
        lambda h: h.submit(slots=-1),
        lambda h: h.submit(gpus=1.5),
        lambda h: h.submit(priority=-1),
        lambda h: h.advance(-1),
        lambda h: h.advance(math.inf),
        lambda h: h.cancel(9),
        lambda h: h.maintain("0", -1, 5),
        lambda h: h.grow(cluster(cores=1)),
        lambda h: cluster(0, cores=1),
        lambda h: cluster(cores=2, sockets=3),
    ],
)
def test_the_harness_refuses_what_cannot_be(act):
    harness = Harness(Fcfs(), cluster(cores=1))
    with pytest.raises(ValueError, match=r": (give|add) "):
        act(harness)
    assert (harness.now, harness.queued) == (0, [])
