"""Frames that real Flux sent."""

import json

import pytest

from fluxres.wire.framing import FrameReader, encode_frame
from fluxres.wire.message import EVENT, REQUEST, RESPONSE
from tests.shared import TRANSCRIPTS, needs_transcripts

pytestmark = needs_transcripts


@pytest.fixture(scope="module")
def lines():
    texts = (path.read_text() for path in sorted(TRANSCRIPTS.glob("*.jsonl")))
    found = [json.loads(line) for text in texts for line in text.splitlines()]
    framed = [line for line in found if "hex" in line]
    assert len(framed) > 100
    return framed


def test_each_frame_encodes_to_the_bytes_that_it_came_from(lines):
    for line in lines:
        (message,) = FrameReader().feed(bytes.fromhex(line["hex"]))
        assert encode_frame(message).hex() == line["hex"]


def test_each_frame_decodes_to_what_flux_meant(lines):
    kinds = {"request": REQUEST, "response": RESPONSE, "event": EVENT}
    for line in lines:
        (message,) = FrameReader().feed(bytes.fromhex(line["hex"]))
        assert (message.type, message.topic) == (kinds[line["type"]], line["topic"])
        assert (message.userid, message.rolemask) == (line["userid"], line["rolemask"])
        if message.type != EVENT:
            assert message.number == line.get("nodeid", line.get("errnum"))
            assert message.matchtag == line["matchtag"]
        if "text" in line:
            assert message.error().strerror == line["text"]
        else:
            assert message.json() == line.get("payload", {})
