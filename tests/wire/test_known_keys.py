"""A request is obeyed whole or refused whole, whichever side is older."""

import errno
import json

import pytest

from fluxres.wire import strict, typed
from fluxres.wire.errors import facts_of
from fluxres.wire.message import REQUEST, Message, json_payload
from tests.errors import refused
from tests.messages import REQUESTS
from tests.shared import TRANSCRIPTS, needs_transcripts


@needs_transcripts
def test_all_that_stock_flux_sends_is_known():
    paths = list(TRANSCRIPTS.parent.glob("*transcripts/*.jsonl"))
    assert paths
    for line in (json.loads(text) for path in paths for text in path.read_text().splitlines()):
        if line["type"] == "request" and (kind := REQUESTS.get(line["topic"])):
            typed.decode(Message(REQUEST, kind.topic, json_payload(line.get("payload"))), kind)


@pytest.mark.parametrize(
    ("topic", "payload", "sent_to"),
    [
        ("resource.drain", {"targets": "1", "duration": 5}, "resource.drain"),
        ("resource.drain", {"targets": "1", "newer": None}, "resource.drain"),
        ("resource.drain", {"targets": "1", "newer": False}, "resource.drain.strict"),
        ("clock.now", {"newer": True}, "clock.now"),
    ],
)
def test_a_newer_key_goes_where_the_first_release_has_no_method(topic, payload, sent_to):
    assert strict.topic_for(topic, payload) == sent_to


def test_a_struct_counts_as_newer_only_if_it_sets_a_newer_key():
    class Explain(typed.Rpc[None]):
        topic = "resource.explain"
        targets: str
        newer: bool = False

    assert Explain("1").encode() == ("resource.explain", b'{"targets":"1"}\0')
    assert Explain("1", newer=True).encode()[0] == "resource.explain.strict"


def test_the_first_releases_refusal_says_to_upgrade():
    request = Message(REQUEST, "resource.drain.strict")
    text = "the resource service has no method resource.drain.strict"
    with refused(errno.EPROTO, "too old.*upgrade fluxres"):
        raise strict.error_of(request.refuse(errno.ENOSYS, text))
    assert strict.error_of(request.refuse(errno.ENOSYS, "no service")).errno == errno.ENOSYS


def test_facts_follow_the_text_and_end_in_nul_as_libflux_demands():
    response = Message(REQUEST, "a.b").refuse(errno.EEXIST, "no", {"ranks": "1"})
    assert response.payload == b'no\0{"ranks": "1"}\0'
    for junk in (b"[1]\0", b"{", b"\0"):
        error = response._replace(payload=b"no\0" + junk).error()
        assert (error.strerror, facts_of(error)) == ("no", {})
