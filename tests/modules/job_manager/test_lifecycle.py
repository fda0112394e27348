"""A job's eventlog, and what users may change while it waits or runs."""

import errno
import time

import pytest

from tests.errors import refused
from tests.instance import wait_for
from tests.modules.job_manager.work import await_all, ended, event_names, events, nodes, row, submit
from tests.processes import numbers

TO_START = ["submit", "validate", "depend", "priority", "alloc", "start"]
TO_END = ["finish", "release", "free", "clean"]


@pytest.fixture(scope="module")
def client(module_instance):
    return module_instance(*nodes()).client()


def update(client, id_, key, value):
    client.rpc("job-manager.update", {"id": id_, "updates": {f"attributes.system.{key}": value}})


def test_a_job_has_the_events_of_rfc_21(client):
    job = submit(client, "exit 3")
    assert ended(client, job) == ("failed", "exit status 3")
    log = [event for event in events(client, job) if event["name"] != "task-failed"]
    assert [event["name"] for event in log] == TO_START + TO_END
    contexts = {event["name"]: event.get("context") for event in log}
    assert contexts["submit"].keys() == {"userid", "urgency", "flags", "version"}
    assert contexts["finish"] == {"status": 3 << 8}
    assert contexts["release"] == {"ranks": "all", "final": True}


def test_jobs_start_by_urgency_and_a_held_one_not_at_all(client, gate, tmp_path):
    submit(client, gate.script, cores=4)
    gate.await_tasks()
    script = f"echo $FLUXRES_JOB_ID >>{tmp_path}/order"
    low, held, plain, raised, high = (
        submit(client, script, cores=4, urgency=urgency) for urgency in (1, 0, 16, 16, 31)
    )
    assert client.rpc("job-manager.urgency", {"id": raised, "urgency": 20}) == {"old_urgency": 16}
    # The scheduler answers in order, so it has the new urgency once it has explained a later job.
    last = submit(client, cores=4, urgency=1)
    wait_for(lambda: row(client, last)["reason"])
    gate.open()
    ended(client, low)
    assert numbers(tmp_path / "order") == [high, raised, plain, low]
    assert "held" in row(client, held)["reason"]
    client.rpc("job-manager.urgency", {"id": held, "urgency": 16})
    assert ended(client, held) == ("completed", "")


@pytest.mark.parametrize(("retry", "state"), [(1, "failed"), (2, "completed"), (5, "completed")])
def test_a_job_that_fails_is_tried_again_as_often_as_it_asked(client, tmp_path, retry, state):
    script = "echo try; test $FLUXRES_JOB_ATTEMPT = 3"
    job = submit(client, script, retry=retry, cwd=tmp_path, output="out")
    assert ended(client, job)[0] == state
    attempts = min(retry + 1, 3)
    assert (tmp_path / "out").read_text() == "try\n" * attempts
    names = event_names(client, job)
    assert [names.count(name) for name in TO_START + TO_END] == [1] * 10
    assert len(client.rpc("job-manager.lookup", {"id": job})["attempts"]) == attempts - 1


def test_a_cancel_or_a_time_limit_is_not_tried_again(client, gate):
    canceled = submit(client, gate.script, retry=3, requeue=3)
    gate.await_tasks()
    client.rpc("job-manager.cancel", {"ids": [canceled]})
    timed_out = submit(client, gate.script, retry=3, duration_s=0.1)
    assert [ended(client, id_)[0] for id_ in (canceled, timed_out)] == ["canceled", "timeout"]
    assert [row(client, id_)["attempt"] for id_ in (canceled, timed_out)] == [1, 1]


def test_a_requeued_job_keeps_its_id_and_its_dependents_wait(client, gate):
    job = submit(client, gate.script)
    dependent = submit(client, after=[f"afterany:{job}"])
    gate.await_tasks()
    client.rpc("job-manager.requeue", {"id": job})
    gate.await_tasks(2)
    assert (row(client, job)["attempt"], row(client, dependent)["phase"]) == (2, "DEPEND")
    gate.open()
    assert ended(client, job) == ended(client, dependent) == ("completed", "")
    assert "exception" not in event_names(client, job)


def test_a_job_that_asked_for_it_runs_again_when_its_node_fails(instance, gate):
    flux = instance("--size", 3, *nodes("n[0-2]", "0-1"))
    client = flux.client()
    client.rpc("resource.drain", {"targets": "0-1"})
    wait_for(lambda: flux.cli("resource", "list", "-s", "free", "-no", "{ranks}").stdout == "2\n")
    again, once = submit(client, gate.script, requeue=1), submit(client, gate.script)
    gate.await_tasks(2)
    client.rpc("resource.undrain", {"targets": "1"})
    flux.kill(2)
    gate.await_tasks(3)
    gate.open()
    assert ended(client, once) == ("failed", "rank 2 (n2) went offline")
    assert ended(client, again) == ("completed", "") and row(client, again)["nodelist"] == "n1"


def test_a_running_jobs_limit_can_be_changed(client, gate):
    job = submit(client, gate.script, duration_s=3600)
    gate.await_tasks()
    update(client, job, "duration", 7200)
    update(client, job, "job.name", "renamed")
    now = row(client, job)
    assert now["name"] == "renamed" and now["expiration"] == pytest.approx(
        now["t_start"] + 7200, abs=60
    )
    with refused(errno.EINVAL, "give a longer limit"):
        update(client, job, "duration", 1e-6)

    def shorten():
        """A limit that has passed by the time of the request is refused."""
        try:
            update(client, job, "duration", time.time() - now["t_start"] + 0.5)
        except OSError:
            return False
        return True

    wait_for(shorten)
    assert ended(client, job)[0] == "timeout"


def test_jobs_that_share_a_file_empty_it_once(client, tmp_path):
    (tmp_path / "out").write_text("old\n")
    submit(client, "echo 1", cc="1-12", cwd=tmp_path, output="out")
    await_all(client)
    assert numbers(tmp_path / "out") == [1] * 12


def test_a_stopped_queue_starts_nothing_and_drain_waits_for_the_last_job(client, gate):
    running = submit(client, gate.script)
    gate.await_tasks()
    client.rpc("job-manager.queue-start", {"start": False})
    queued = submit(client)
    gate.open()
    client.rpc("job-manager.idle")
    assert [row(client, id_)["state"] for id_ in (running, queued)] == ["completed", "queued"]
    client.rpc("job-manager.queue-start", {"start": True})
    client.rpc("job-manager.drain")
    assert row(client, queued)["state"] == "completed"
