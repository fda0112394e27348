"""Drain, undrain and down in a running instance, asked of a leaf."""

import errno
import json
import os

import pytest

from fluxres.messages.resource import MAX_REASON_BYTES
from tests.errors import refused
from tests.modules.resource.queries import configured, contexts, events, order, reasons, status
from tests.shared import needs_flux

HOSTS = "n[0-3],7a,10-node,1e3,twin,twin,gpu.east,gpu.west,spare"


@pytest.fixture(scope="module")
def running(module_instance):
    return module_instance(
        *("--size", 6, "--fanout", 2, "--hosts", HOSTS),
        *(*configured(HOSTS), "--conf", "resource.exclude=spare"),
    )


@pytest.fixture
def client(running):
    with running.client(5) as client:
        order(client, "undrain", "0-10", mode="overwrite", overrule=True)
        yield client


def test_the_reply_comes_after_the_events(client):
    seq = order(client, "drain", "n[1-2]", "bad fan")
    drain, down = events(client)[-2:]
    assert (drain["name"], down["name"]) == ("drain", "down")
    assert drain["context"] == {
        "idset": "1-2",
        "nodelist": "n[1-2]",
        "reason": "bad fan",
        "overwrite": 0,
        "source": "admin",
        "userid": os.getuid(),
        "seq": seq,
    }
    assert down["context"] == {"idset": "1-2", "cause": "drained", "seq": seq + 1}
    order(client, "undrain", "2")
    assert [event["name"] for event in events(client)[-2:]] == ["undrain", "up"]
    assert reasons(client) == {"1": "bad fan"}


@pytest.mark.parametrize(
    ("targets", "ranks"),
    [
        ("7a", "4"),
        ("10-node", "5"),
        ("1e3", "6"),
        ("3,1", "1,3"),
        ("n3.example.org", "3"),
        ("N3", "3"),
        ("n1, n2", "1-2"),
        ("n1\n", "1"),
        ("1\n", "1"),
        ("twin", "7-8"),
    ],
)
def test_targets_are_read_as_a_person_means_them(client, targets, ranks):
    order(client, "drain", targets, "why")
    assert reasons(client) == {ranks: "why"}


@pytest.mark.parametrize(
    ("verb", "request_", "errnum", "text"),
    [
        ("drain", {"targets": "n[0-3],x,7a,y,1e3,z,twin"}, errno.EINVAL, "no host x,y,z"),
        ("drain", {"targets": "0-12"}, errno.EINVAL, "no rank 12"),
        ("drain", {"targets": "n0,gpu"}, errno.EINVAL, "gpu.east, gpu.west"),
        ("drain", {"targets": "n0,spare"}, errno.EINVAL, r"rank 11 \(spare\): excluded"),
        ("drain", {"targets": "0-2"}, errno.EEXIST, r"rank 1 \(n1\) already drained"),
        ("drain", {"targets": ""}, errno.EINVAL, "no targets"),
        ("drain", {"targets": "0", "mode": "gently"}, errno.EINVAL, "no mode"),
        ("drain", {"targets": "0", "source": "me"}, errno.EINVAL, "no source"),
        ("drain", {"targets": "0", "reason": "a\0b"}, errno.EINVAL, "no NUL"),
        ("down", {"targets": "0", "reason": "é" * MAX_REASON_BYTES}, errno.EINVAL, "the limit"),
        ("undrain", {"targets": "0-1"}, errno.EEXIST, r"rank 0 \(n0\) not drained"),
        ("undrain", {"targets": "1", "source": "health"}, errno.EEXIST, "not drained by health"),
    ],
)
def test_a_refused_request_changes_nothing(client, verb, request_, errnum, text):
    order(client, "drain", "1", "first")
    before = status(client)
    with refused(errnum, text):
        client.rpc(f"resource.{verb}", request_)
    assert status(client) == before


def test_of_equal_requests_in_flight_one_wins(client):
    replies = [client.stream("resource.drain", {"targets": "1", "reason": n}) for n in "abc"]
    assert replies[0].next()["seq"]
    for reply in replies[1:]:
        with refused(errno.EEXIST):
            reply.next()
    assert reasons(client) == {"1": "a"}


def test_each_source_lifts_only_its_own_drains_unless_an_admin_overrules(client):
    order(client, "drain", "1-2", "hot", source="health")
    order(client, "drain", "1-3", "planned", source="maintenance")
    order(client, "drain", "1", "mine")
    assert reasons(client) == {"1": "mine", "2": "hot", "3": "planned"}
    order(client, "undrain", "1-2", source="health")
    assert reasons(client) == {"1": "mine", "2-3": "planned"}
    with refused(errno.EBUSY, r"drains were lifted, but n\[1-3\] stays out: .*planned.*--overrule"):
        order(client, "undrain", "1-3", mode="force-overwrite")
    assert reasons(client) == {"1-3": "planned"}
    order(client, "undrain", "1-3", overrule=True)
    assert (reasons(client), status(client)["up"]) == ({}, "0-5")


@needs_flux
def test_stock_undrain_lifts_what_admins_set_and_fails_if_a_node_stays_out(running, client):
    order(client, "drain", "1", "lacks core 3", source="verify")
    order(client, "drain", "1-2", "fan")
    result = running.flux("resource", "undrain", "-f", "1-2", check=False)
    assert result.returncode == 1 and "n1 stays out" in result.stderr
    assert reasons(client) == {"1": "lacks core 3"}


def test_down_is_a_drain_that_stops_and_stays_stopped(client):
    order(client, "drain", "1", "warm")
    order(client, "down", "1-2", "smoke")
    assert contexts(client, "drain")[-1]["stop"] is True
    with refused(errno.EEXIST, "already down"):
        order(client, "down", "1")
    order(client, "drain", "1-2", "fire", mode="force-overwrite")
    assert (reasons(client), status(client)["stopped"]) == ({"1-2": "fire"}, "1-2")
    order(client, "undrain", "1")
    assert (status(client)["stopped"], status(client)["up"]) == ("2", "0-1,3-5")


def test_a_reason_is_stored_exactly_and_shown_as_inert_text(running, client):
    reason = "=cmd()\n\x1b[2Jé\u202e"
    running.cli("resource", "drain", "1", reason, rank=5)
    assert reasons(client) == {"1": reason}
    assert json.loads(running.cli("resource", "drain", "--json").stdout)[0]["reason"] == reason
    for words in (["drain"], ["eventlog"], ["explain", "1"], ["drain", "1", "again"]):
        result = running.cli("resource", *words, check=False)
        assert "=cmd()\\n" in result.stdout + result.stderr
        assert not {"\x1b", "\u202e"} & set(result.stdout + result.stderr)


def test_a_key_that_is_not_set_is_absent_and_not_0(instance):
    client = instance(*configured("n0")).client()
    order(client, "drain", "n0", "fan")
    order(client, "down", "n0", "smoke", mode="update", deadline=0)
    answers = [events(client), status(client), client.rpc("resource.explain", {"targets": "0"})]
    assert [key for key in ("until", "last_alive", "exclude") if key in str(answers[0])] == []
    assert [key for key in ("until", "deadline") if key in str(answers[1:])] == []
