"""job-list and job-info, asked as Flux's tools ask them. These tests need no Flux."""

import errno
import json

import pytest

from fluxres.model.signature import cover
from tests.errors import refused
from tests.instance import wait_for
from tests.modules.job_manager.work import ended, jobspec, nodes, row, submit


@pytest.fixture(scope="module")
def client(module_instance):
    """Job 1 completed, 2 failed, 3 runs, and 4 and 5 wait, the latter with the higher priority."""
    client = module_instance(*nodes(cores="0")).client()
    ended(client, submit(client, "true"))
    ended(client, submit(client, "exit 1"))
    submit(client, "exec sleep 600")
    wait_for(lambda: row(client, 3)["state"] == "running")
    submit(client, "true")
    submit(client, "true", urgency=20)
    return client


def listed(client, **more):
    jobs = client.rpc("job-list.list", {"attrs": [], "max_entries": 0} | more)["jobs"]
    return [job["id"] for job in jobs]


@pytest.mark.parametrize(
    ("constraint", "ids"),
    [
        ({}, [5, 4, 3, 2, 1]),
        ({"states": ["pending"]}, [5, 4]),
        ({"states": [16, "INACTIVE"]}, [3, 2, 1]),
        ({"results": ["failed", 4]}, [2]),
        ({"not": [{"states": ["active"]}]}, [2, 1]),
        ({"or": [{"results": [1]}, {"states": ["run"]}]}, [3, 1]),
        ({"and": [{"ranks": ["0-9"]}, {"t_inactive": [">0"]}]}, [2, 1]),
        ({"userid": [12345]}, []),
        ({"hostlist": ["nosuch[1-9]"]}, []),
    ],
)
def test_a_constraint_chooses_jobs_in_rfc_43s_order(client, constraint, ids):
    assert listed(client, constraint=constraint) == ids
    assert listed(client, constraint=constraint, max_entries=1) == ids[:1]


@pytest.mark.parametrize(
    "constraint",
    [{"color": []}, {"states": ["asleep"]}, {"t_run": ["5"]}, {"name": "a"}, {"or": [{}] * 300}],
)
def test_a_bad_constraint_is_refused(client, constraint):
    with refused(errno.EINVAL):
        listed(client, constraint=constraint)


def test_jobs_are_counted(client):
    stats = client.rpc("job-list.job-stats")
    assert (stats["successful"], stats["failed"], stats["job_states"]["sched"]) == (1, 1, 2)
    assert client.rpc("job-manager.history.get", {"slice": "[1::2]"})["jobs"] == [4, 2]


def test_the_exec_eventlog_follows_from_the_jobs_events(client):
    with client.stream("job-info.eventlog-watch", {"id": 2, "path": "guest.exec.eventlog"}) as log:
        events = [json.loads(response["event"]) for response in log]
    assert [e["name"] for e in events][2:] == ["shell.init", "shell.start", "complete", "done"]
    assert events[4]["context"] == {"status": 256}
    with refused(errno.ENOENT, "yet"):
        client.rpc("job-info.lookup", {"id": 4, "keys": ["R"]})


@pytest.mark.parametrize(
    ("signed", "errnum"),
    [
        ("a.b", errno.EINVAL),
        (cover(json.dumps(jobspec()).encode(), 12345, "none") + ".none", errno.EPERM),
    ],
)
def test_a_bad_signed_request_is_refused(client, signed, errnum):
    with refused(errnum):
        client.rpc("job-ingest.submit", {"J": signed, "urgency": 16, "flags": 0})
