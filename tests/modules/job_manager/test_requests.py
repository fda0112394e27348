"""A bad request gets an errno and one line, and changes nothing."""

import errno

import pytest

from tests.errors import refused
from tests.modules.job_manager.work import jobspec, nodes, states, submit

SPEC = jobspec()


def with_system(**keys):
    return {"jobspec": SPEC | {"attributes": {"system": keys}}}


@pytest.fixture(scope="module")
def client(module_instance):
    client = module_instance("--sched", "none", *nodes()).client()
    submit(client, cc="1-2")
    client.rpc("job-manager.cancel", {"ids": [2]})
    return client


@pytest.mark.parametrize(
    ("method", "payload", "errnum", "text"),
    [
        ("submit", {}, errno.EPROTO, "jobspec"),
        ("submit", {"jobspec": SPEC | {"version": 2}}, errno.EINVAL, "only version 1"),
        ("submit", {"jobspec": SPEC | {"tasks": []}}, errno.EINVAL, "jobspec.tasks"),
        ("submit", with_system(duration=-1), errno.EINVAL, "duration"),
        ("submit", with_system(cwd="a\0b"), errno.EINVAL, "NUL"),
        ("submit", with_system(environment={"A": "x" * 2**22}), errno.EINVAL, "trim"),
        ("submit", {"jobspec": SPEC, "mode": "loose"}, errno.EINVAL, "no mode 'loose'"),
        ("submit", {"jobspec": SPEC, "cc": "5-1"}, errno.EINVAL, "5-1"),
        ("submit", {"jobspec": SPEC, "cc": "1-200000"}, errno.EAGAIN, "at most 200000 jobs"),
        ("submit", {"jobspec": SPEC, "stdin": "yes"}, errno.EPROTO, "stdin"),
        ("submit", {"jobspec": jobspec(slots=5)}, errno.EOVERFLOW, "can never run"),
        ("cancel", {}, errno.EPROTO, "ids"),
        ("cancel", {"ids": [1, True]}, errno.EPROTO, "expected int"),
        ("cancel", {"ids": [1, 9]}, errno.ENOENT, "no job 9"),
        ("cancel", {"ids": [1, 2]}, errno.ESRCH, "job 2 is over already: canceled"),
        (
            "submit",
            {"jobspec": jobspec(after=["afterok:9"])},
            errno.EINVAL,
            "job not found: no job 9",
        ),
        ("submit", {"jobspec": jobspec(after=["soon:1"])}, errno.EINVAL, "no dependency 'soon'"),
        ("submit", {"jobspec": jobspec(after=["singleton"])}, errno.EINVAL, "--job-name"),
        ("submit", {"jobspec": jobspec(after=["begin-time:x"])}, errno.EINVAL, "not a time"),
        ("submit", {"jobspec": jobspec(queue="gpu")}, errno.EINVAL, "gpu"),
        ("submit", {"jobspec": SPEC, "urgency": 32}, errno.EPROTO, "urgency"),
        ("requeue", {"id": 1}, errno.EINVAL, "queued already"),
        ("update", {"id": 1, "updates": {}}, errno.EINVAL, "nothing to update"),
        ("update", {"id": 1, "updates": {"tasks": []}}, errno.EPROTO, "tasks"),
        ("kill", {"id": 1, "signum": 2**40}, errno.EINVAL, "no signal"),
        ("stdin", {"id": 1, "data": "é"}, errno.EINVAL, "not base64"),
        ("stdin", {"id": 1, "data": ""}, errno.EINVAL, "takes no input"),
        ("release", {"id": 1}, errno.EINVAL, "not an allocation"),
        ("attach", {"id": 1}, errno.EINVAL, "cannot be attached"),
        ("attach", {"id": 9}, errno.ENOENT, "no job 9"),
        ("wait", {"id": 0}, errno.ENOENT, "no job 0"),
        ("wait", {"id": 2, "count": 2}, errno.ENOENT, "no job 3"),
        ("wait", {"id": 2, "count": -1}, errno.EINVAL, "count"),
        ("list", {"ids": ["1"]}, errno.EPROTO, "expected int"),
        ("list", {"ids": [9]}, errno.ENOENT, "no job 9"),
        ("sched-hello", {}, errno.ENOENT, "service.add"),
        ("sched-ready", {"mode": "unlimited"}, errno.EPROTO, "sched-hello first"),
        ("sched-ready", {"mode": "limited", "limit": 0}, errno.EINVAL, "limit of 1 or more"),
        ("sched-use", {"name": "a\0b"}, errno.EINVAL, "no scheduler"),
        ("sched-use", {"name": ""}, errno.EINVAL, "no scheduler"),
    ],
)
def test_a_bad_request_is_refused(client, method, payload, errnum, text):
    with refused(errnum, text):
        list(client.stream(f"job-manager.{method}", payload))
    assert states(client) == ["queued", "canceled"]
