"""No payload, of whatever shape, is taken for a bug or harms the broker."""

import errno
import random

import pytest

from fluxres.wire.message import STREAMING
from tests.modules.resource.queries import status
from tests.wire.raw import RawClient

PLACE = {"epoch": "x", "seq": 0}
ORDER = {"targets": "1", "reason": "r", "mode": "overwrite", "source": "admin"}
LOG = {"timestamp": 1.0, "rank": 0, "level": "info", "name": "n", "message": "m"}
VALID = {
    "attr.get": {"name": "rank"},
    "broker.dmesg": {"follow": False},
    "broker.log": LOG,
    "broker.ping": {"pad": ""},
    "content.fetch": {"blobs": {"sha256-0": 0}},
    "event.subscribe": {"topic": "unheard"},
    "event.unsubscribe": {"topic": "unheard"},
    "module.load": {"name": "resource"},
    "module.remove": {"name": "nosuch"},
    "service.remove": {"service": "s"},
    "resource.discover": {"format": "R", "ranks": "0", "eager": True, "since": PLACE},
    "resource.down": ORDER,
    "resource.drain": ORDER,
    "resource.explain": {"targets": "1"},
    "resource.gather": {"step": "input", "ranks": "0"},
    "resource.journal": {"since": PLACE},
    "resource.monitor": {"batch": 0.0, "since": PLACE},
    "resource.undrain": ORDER,
}
ODD = [
    *(None, True, -1, 2**62, 10**30, 1.5, 1e300, [], [[1]], {}, {"a": {}}, {"epoch": 1, "seq": ""}),
    *("", " ", "\0", "\udcff", "é\n\x1b[2J", "x" * 70_000, "0-4000000000", "n[1-", {"\udcff": 1}),
]


@pytest.fixture(scope="module")
def running(module_instance):
    return module_instance("--size", 2)


def first_response(running, rank, topic, payload):
    with RawClient(running.uri_of(rank)) as raw:
        return raw.ask(topic, payload, flags=STREAMING)


@pytest.mark.parametrize("topic", VALID)
def test_any_value_in_any_key(running, topic):
    rng = random.Random(topic)
    for key in VALID[topic]:
        for value in ODD:
            response = first_response(running, rng.randrange(2), topic, VALID[topic] | {key: value})
            assert response.number != errno.EIO, (key, value)
            if response.number:
                assert len(response.payload or b"") < 2000 and b"\n" not in (
                    response.payload or b""
                )
    assert status(running.client())["online"] == "0-1"
    assert running.stderr == ""


@pytest.mark.parametrize("topic", [*VALID, "resource.status"])
def test_a_payload_that_is_no_object(running, topic):
    for payload in (b"[]\0", b"{", b"\xff"):
        assert first_response(running, 1, topic, payload).number == errno.EPROTO


def test_ping_refuses_what_it_could_not_send_back(running):
    assert first_response(running, 0, "broker.ping", b'{"a":1e999}').number == errno.EPROTO
    for depth in range(900, 1000):
        nested = b'{"a":%s}' % (b"[" * depth + b"]" * depth)
        assert first_response(running, 0, "broker.ping", nested).number in (0, errno.EPROTO)


def test_the_log_takes_nothing_that_dmesg_could_not_show(running):
    first_response(running, 0, "broker.log", LOG | {"timestamp": 1e18})
    first_response(running, 0, "broker.log", LOG | {"name": "n" * 10**6, "message": "m" * 10**6})
    assert max(map(len, running.cli("dmesg").stdout.splitlines())) < 100_000
