"""Modules made of parts, typed requests, errors with facts, and a module whose task dies."""

import errno
import json

import pytest

from fluxres.client import AsyncClient
from fluxres.client.reconnect import reopening
from fluxres.model.idset import IdSet
from fluxres.wire.errors import facts_of
from tests.broker.lamps import Fuse, Lit, Switch, Watch, with_lamps
from tests.errors import refused
from tests.instance import error_line


@pytest.fixture(scope="module")
def running(module_instance, tmp_path_factory):
    return module_instance("--size", 2, env=with_lamps(tmp_path_factory.mktemp("rc")))


async def test_a_struct_goes_and_a_struct_comes_back(running):
    client, request = running.client(1), Switch(IdSet([1, 2]), note="caf\udce9")
    expected = Lit(IdSet([1, 2]), "caf\udce9")
    assert client.call(request) == expected
    assert client.rpc("lamps.switch", {"ranks": "1-2", "note": None}) == {
        "ranks": "1-2",
        "note": "",
    }
    assert client.rpc("lamps.relay", {"ranks": "3"})["ranks"] == "3"
    async with AsyncClient(running.uri_of(1)) as other:
        assert await other.call(request) == expected
        assert await other.call_stream(Watch()).next() == expected


@pytest.mark.parametrize(
    ("payload", "errnum", "text"),
    [
        ({}, errno.EPROTO, "lamps.switch: the key 'ranks' is missing"),
        ({"ranks": None}, errno.EPROTO, "the key 'ranks' is missing"),
        ({"ranks": 1}, errno.EPROTO, "lamps.switch: ranks: expected a string"),
        ({"ranks": "1", "note": 1}, errno.EPROTO, "note: expected str, got int"),
        ({"ranks": "1", "seconds": -1}, errno.EPROTO, "seconds: expected float >= 0"),
        ({"ranks": "1", "colour": "red"}, errno.EPROTO, "unknown key 'colour'.*upgrade fluxres"),
        ({"ranks": "1", "\udcff": 1}, errno.EPROTO, "key"),
        ({"ranks": "3-1"}, errno.EINVAL, "3-1"),
    ],
)
def test_a_bad_payload_is_refused_at_the_edge(running, payload, errnum, text):
    with pytest.raises(OSError, match=text) as caught:
        running.client(1).rpc("lamps.switch", payload)
    assert caught.value.errno == errnum


@pytest.mark.parametrize("topic", ["lamps.switch", "lamps.relay"])
def test_an_error_brings_its_facts_and_keeps_its_class(running, topic):
    with pytest.raises(FileNotFoundError) as caught:
        running.client(1).rpc(topic, {"ranks": "7-11"})
    assert (caught.value.strerror, facts_of(caught.value)) == ("no such lamp", {"ranks": "10-11"})


def test_one_module_serves_each_service_that_its_handlers_name(running):
    assert running.client(1).rpc("fuse.ping")["rank"] == 0


def test_a_task_that_dies_fails_its_module_until_a_reload(instance, tmp_path):
    running = instance("--size", 2, env=with_lamps(tmp_path))
    client = running.client(1)
    client.call(Fuse(vital=False))
    following = reopening(running.client(1), lambda client: client.call_stream(Watch()))
    open_stream = client.call_stream(Watch())
    assert next(following) == open_stream.next()
    client.call(Fuse(vital=True))
    with refused(errno.ENOSYS, "module lamps failed: RuntimeError"):
        open_stream.next()
    assert "module reload --rank 0 lamps" in error_line(
        running.cli("module", "stats", "lamps", check=False)
    )
    listed = json.loads(running.cli("module", "list", "--json").stdout)
    assert {m["name"]: m["failure"] for m in listed if m["failure"]} == {
        "lamps": "RuntimeError('blown')"
    }
    assert "lamps has failed: RuntimeError('blown')" in running.cli("module", "list").stdout
    assert "rank 0: module lamps failed" in running.stderr
    running.cli("module", "reload", "lamps")
    assert next(following) == Lit(IdSet(), "")


def test_a_task_that_dies_during_the_start_fails_the_load(running):
    assert "RuntimeError('blown')" in error_line(running.cli("module", "load", "dud", check=False))
