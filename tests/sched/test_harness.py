import re

import pytest

from fluxres.model import IdSet
from fluxres.sched import Scheduler
from fluxres.sched.harness import Harness, cluster
from fluxres.sched.loader import load
from tests.shared import ROOT


class Always(Scheduler):
    def __init__(self, placement):
        self.placement = placement

    def schedule(self):
        for job in self.queue:
            self.start(job, self.placement)


@pytest.mark.parametrize(
    ("placement", "demand", "fault"),
    [
        (cluster(cores=1), {}, "job 2 was granted rank0/core0: rank 0 does not have core 0 free"),
        (cluster(2, cores=1).select(IdSet([1])), {}, "it is on rank 1, not up"),
        (cluster(cores=1, gpus=1), {"gpus": 1}, "does not have GPU 0 free"),
        (cluster(cores=1, memory="2G"), {"memory": "2G"}, "bytes of memory free"),
        (cluster(cores=2), {}, "not what it asks for"),
        (cluster(cores=1), {"nodes": 1, "exclusive": True}, "not what it asks for"),
        (cluster(cores=1), {"requires": "fast"}, "breaks its constraint"),
    ],
)
def test_a_bad_grant_fails_the_test(placement, demand, fault):
    harness = Harness(Always(placement), cluster(2, cores=2, memory="1G"))
    harness.drain("1")
    harness.submit(**demand)
    harness.submit(**demand)
    with pytest.raises(AssertionError, match=fault):
        harness.advance()


def test_many_events_make_one_pass():
    passes = []

    class Denier(Scheduler):
        def schedule(self):
            passes.append((self.now, len(self.queue)))
            for job in self.queue:
                self.deny(job, "closed")

    harness = Harness(Denier(), cluster(cores=1))
    harness.advance(5)
    jobs = [harness.submit() for _ in range(3)]
    harness.run()
    assert passes == [(5, 3)]
    assert (harness.denied, harness.queued) == (dict.fromkeys(jobs, "closed"), [])


def test_the_page_shows_the_example_and_its_test_passes(monkeypatch):
    page = (ROOT / "docs/develop/scheduler.md").read_text()
    plugin, test = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]
    assert plugin == (ROOT / "examples" / "shortest.py").read_text()
    assert plugin.count("\n") <= 30
    monkeypatch.syspath_prepend(ROOT / "examples")
    exec(test, names := {})
    names["test_short_jobs_go_first"]()


def test_the_example_starves_no_job():
    harness = Harness(load(str(ROOT / "examples" / "shortest.py")), cluster(cores=2))
    wide = harness.submit(1, cores=2)
    for _ in range(100):
        harness.submit(duration_s=15)
        harness.advance(10)
    assert 600 < harness.starts[wide].time < 650
