import errno

import pytest

from fluxres.wire.message import REQUEST, STREAMING, Message, json_payload


def test_a_json_payload_ends_in_nul_and_an_absent_one_is_empty():
    assert json_payload({"a": [1]}) == b'{"a":[1]}\0'
    assert Message(REQUEST, "t", b'{"a":[1]}\0').json() == {"a": [1]}
    assert Message(REQUEST, "t").json() == {}


@pytest.mark.parametrize(
    "payload",
    [b"", b"[]", b"3", b"{", b"\xff", b'{"a":NaN}', b"[" * 10**5, b'{"a":%s}' % (b"9" * 5000)],
    ids=lambda payload: repr(payload[:12]),
)
def test_a_payload_that_is_no_json_object_is_a_protocol_error(payload):
    with pytest.raises(OSError, match="the payload") as caught:
        Message(REQUEST, "t", payload).json()
    assert caught.value.errno == errno.EPROTO


def test_only_an_error_ends_a_stream():
    plain, streaming = Message(REQUEST, "t"), Message(REQUEST, "t", flags=STREAMING)
    assert plain.reply().is_last
    assert not streaming.reply().is_last
    assert streaming.refuse(errno.ENODATA).is_last


def test_an_error_has_its_text_or_else_the_systems():
    request = Message(REQUEST, "a.b")
    assert request.refuse(errno.EINVAL, "too red").error().args == (errno.EINVAL, "too red")
    assert request.refuse(errno.ENOENT).error().strerror == "a.b: No such file or directory"
