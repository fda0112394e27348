"""A guest's shell takes from its broker nothing that could choose a program, file or variable."""

import json

import pytest
from msgspec.structs import replace

from fluxres.messages.exec import Start
from fluxres.model.signature import SignedJobs, pack_jobs
from fluxres.modules.job_exec.guest import as_signed
from tests.modules.job_manager.work import jobspec


def resources(host):
    ranks = [{"rank": "0", "children": {"core": "0"}}]
    return {"version": 1, "execution": {"R_lite": ranks, "nodelist": [host]}}


SIGNED = jobspec("echo {}")
SIGNED["attributes"]["system"] |= {"cwd": "/home/ann", "environment": {"A": "b"}}
PAYLOAD = pack_jobs(SignedJobs(SIGNED, "", ["x", "y"]))
START = Start((7, 1.0), resources("n0"), json.dumps(jobspec("other")), '{"B": "c"}', cc=2, item="y")


def test_the_signed_jobspec_replaces_the_brokers():
    start = as_signed(replace(START, name="other", default_path="/home/ann/.profile"), PAYLOAD)
    assert json.loads(start.jobspec)["tasks"] == SIGNED["tasks"]
    assert (start.environment, start.name, start.default_path) == ('{"A": "b"}', "", "")
    earlier = "/home/ann/fluxres-7.2.out"
    assert as_signed(replace(START, default_path=earlier), PAYLOAD).default_path == earlier


def test_only_a_request_for_brokers_runs_as_one():
    """Such a run has no item, so a sweep's command would run with its tag unfilled."""
    launch = {"tasks": [{"command": ["broker"]}], "attributes": {"system": {"cwd": "/"}}}
    for_brokers, start = pack_jobs(SignedJobs(launch, "", None)), replace(START, brokers=True)
    assert json.loads(as_signed(start, for_brokers).jobspec)["tasks"][0]["command"] == ["broker"]
    for order, payload in [(start, PAYLOAD), (START, for_brokers)]:
        with pytest.raises(ValueError, match="not the kind of job"):
            as_signed(order, payload)


@pytest.mark.parametrize(
    "change",
    [{"item": "z"}, {"cc": 1}, {"cc": None}, {"variables": {"PATH": "/"}}, {"R": resources("a;b")}],
)
def test_what_the_user_did_not_sign_is_refused(change):
    with pytest.raises(ValueError, match=r"sign|not plain|host"):
        as_signed(replace(START, **change), PAYLOAD)
