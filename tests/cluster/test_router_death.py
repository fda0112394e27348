"""A dead router costs one node."""

from fluxres.client import resuming
from fluxres.model import IdSet
from tests.cluster.system import await_up, departures, on
from tests.instance import PATIENCE_S, wait_for
from tests.modules.job_manager.work import await_all, ended, nodes, submit
from tests.modules.resource.queries import events, order

TREE = ("--size", 15, "--fanout", 2, "--hosts", "n[0-14]", *nodes("n[0-14]", "0-1"))


def test_the_others_come_up_and_their_jobs_and_streams_go_on(instance, background, gate):
    running = instance(*TREE)
    admin, leaf = running.client(), running.env(7)
    jobs = [submit(admin, gate.script, **on(rank)) for rank in range(15)]
    script = f"echo before; {gate.script}; echo after; exit 3"
    run = background("run", "--requires", "host:n9", "sh", "-c", script, env=leaf)
    monitor = background("resource", "monitor", "--json", env=leaf)
    eventlog = background("resource", "eventlog", "--follow", "--json", env=leaf)
    journal = resuming(running.client(10), "resource.journal", timeout_s=PATIENCE_S)
    heard = next(journal)["events"]
    gate.await_tasks(16)
    wait_for(lambda: run.stdout and monitor.stdout and eventlog.stdout)

    running.kill(1)
    await_up(admin, "0,2-14")
    gate.open()
    assert (run.ended().returncode, run.stdout) == (3, "before\nafter\n")
    assert ended(admin, jobs[1]) == ("failed", "rank 1 (n1) went offline")
    assert [row["state"] for row in await_all(admin)].count("completed") == 14
    assert departures(admin) == [("1", "link closed")]

    last = order(running.client(8), "drain", "14")
    wait_for(lambda: monitor.lines()[-1]["seq"] >= last)
    up = IdSet()
    for response in monitor.lines():
        up = (up | IdSet.parse(response["up"])) - IdSet.parse(response["down"])
    assert str(up) == "0,2-13"
    history = events(admin)
    wait_for(lambda: len(eventlog.lines()) >= len(history))
    while len(heard) < len(history):
        heard += next(journal)["events"]
    assert eventlog.lines() == heard == history


def test_a_router_that_restarts_takes_no_job_from_behind_it(system, gate):
    site = system(4, fanout=1).boot()
    admin = site.client()
    job = submit(admin, gate.script, **on(3))
    gate.await_tasks()
    site.brokers[1].kill()
    site.start(1)
    await_up(admin, "0-3")
    site.brokers[2].kill()
    await_up(admin, "0-1,3")
    gate.open()
    assert ended(admin, job) == ("completed", "")
    assert [ranks for ranks, _ in departures(admin)] == ["1", "2"]
