import errno
import os
from pathlib import Path

import pytest

from fluxres.client import Client
from fluxres.wire.message import EVENT, ROLE_OWNER, Message
from tests.errors import refused
from tests.modules.resource.queries import contexts
from tests.wire.raw import RawClient

NOBODY = 65534


def test_what_a_client_says_of_itself_is_overwritten(instance):
    running = instance("--size", 2)
    claims = {"userid": os.getuid() + 1, "rolemask": 0x2, "routes": ("someone", "else")}
    with RawClient(running.uri_of(1)) as raw:
        seen = raw.ask("broker.ping", {}, number=0, **claims).json()
        assert (seen["userid"], seen["route"]) == (os.getuid(), "1!0")
        assert seen["rolemask"] & ROLE_OWNER
        raw.ask("resource.drain", {"targets": "1", "userid": 7}, **claims)
        raw.ask("event.subscribe", {"topic": "test"})
        raw.send(Message(EVENT, "test", **claims))
        assert raw.receive().userid == os.getuid()
    assert contexts(running.client(), "drain")[0]["userid"] == os.getuid()


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_another_user_is_refused_even_where_the_socket_is_open_to_all(instance):
    running = instance(env={"TMPDIR": "/tmp"})
    socket_path = Path(running.uri.removeprefix("local://"))

    def connect_as_nobody():
        os.seteuid(NOBODY)
        try:
            Client(running.uri).close()
        finally:
            os.seteuid(0)

    with refused(errno.EACCES, "is yours"):
        connect_as_nobody()
    socket_path.parent.chmod(0o711)
    socket_path.chmod(0o777)
    with refused(errno.EPERM, "is yours"):
        connect_as_nobody()
    assert f"refused user {NOBODY}" in running.cli("dmesg").stdout
