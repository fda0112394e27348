import errno
import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fluxres.wire.framing import MAX_ROUTES, MAX_TOPIC_BYTES, FrameReader, encode_frame
from fluxres.wire.message import EVENT, REQUEST, RESPONSE, Message

MAGIC = struct.pack("=I", 0xFFEE0012)

names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=100)
words = st.integers(0, 2**32 - 1)
messages = st.builds(
    Message,
    st.sampled_from([REQUEST, RESPONSE, EVENT]),
    names,
    st.none() | st.binary() | st.integers(250, 260).map(bytes),
    st.sampled_from([0, 0x04, 0x10, 0x40, 0x74]),
    words,
    words,
    st.none() | st.lists(names, max_size=4).map(tuple),
    words,
    words,
)


def frame(*parts):
    body = b"".join(bytes([len(part)]) + part for part in parts)
    return MAGIC + struct.pack("!I", len(body)) + body


def header(flags, kind=REQUEST, version=1):
    return bytes([0x8E, version, kind, flags]) + bytes(16)


@settings(max_examples=50)
@given(st.lists(messages, max_size=5), st.integers(1, 300))
def test_messages_survive_however_the_stream_is_cut(sent, step):
    data, reader = b"".join(map(encode_frame, sent)), FrameReader()
    chunks = (data[at : at + step] for at in range(0, len(data), step))
    assert [message for chunk in chunks for message in reader.feed(chunk)] == sent


def test_a_topic_and_a_route_may_end_in_nul():
    (message,) = FrameReader().feed(frame(b"hop\0", b"", b"a.b\0", header(0x09)))
    assert (message.topic, message.routes) == ("a.b", ("hop",))


MALFORMED = {
    "magic number": b"GET / HTTP/1.1\r\n",
    "not a header": frame(b"a.b"),
    "unknown version": frame(b"a.b", header(0x01, version=2)),
    "version or type": frame(b"a.b", header(0x01, kind=3)),
    "past its end": MAGIC + struct.pack("!I", 2) + b"\x09a",
    "lacks a part": frame(b"a.b", header(0x03)),
    "one empty part": frame(b"hop", b"a.b", header(0x09)),
    "no topic": frame(header(0)),
    "NUL inside": frame(b"a\0b", header(0x01)),
    "not UTF-8": frame(b"\xff", header(0x01)),
    "longer than": encode_frame(Message(REQUEST, "t" * (MAX_TOPIC_BYTES + 1))),
    "more than": encode_frame(Message(REQUEST, "t", routes=("r",) * (MAX_ROUTES + 9))),
}


@pytest.mark.parametrize("why", MALFORMED)
def test_a_malformed_frame_is_refused_with_the_reason(why):
    with pytest.raises(OSError, match=why) as caught:
        list(FrameReader().feed(MALFORMED[why]))
    assert caught.value.errno == errno.EPROTO


def test_an_oversized_frame_is_refused_before_its_body_comes():
    with pytest.raises(OSError, match="1001 bytes: the limit is 1000") as caught:
        list(FrameReader(1000).feed(MAGIC + struct.pack("!I", 1001)))
    assert caught.value.errno == errno.EMSGSIZE


def damage(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 1, 3])] = rng.choice(
            [b"", b"\0", b"\xff", rng.randbytes(1), rng.randbytes(4)]
        )
    if rng.random() < 0.8:  # A true length lets the damage reach the parts.
        data[4:8] = struct.pack("!I", len(data) - 8)
    return bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_frame_is_refused_or_can_be_passed_on(seed):
    rng, accepted, refused = random.Random(seed), 0, 0
    for _ in range(5000):
        payload = rng.choice([None, b"{}\0", bytes(300)])
        routes = rng.choice([None, (), ("a", "b")])
        data = damage(rng, encode_frame(Message(REQUEST, "a.b", payload, routes=routes)))
        try:
            decoded = list(FrameReader(2**20).feed(data))
        except OSError as error:
            assert error.errno in (errno.EPROTO, errno.EMSGSIZE)
            refused += 1
            continue
        for message in decoded:
            assert list(FrameReader().feed(encode_frame(message))) == [message], data.hex()
            accepted += 1
    assert accepted > 100 and refused > 100
