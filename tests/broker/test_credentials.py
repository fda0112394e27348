import contextlib
import errno
import os
from pathlib import Path

import pytest

from fluxres.broker import guests
from fluxres.client import Client
from fluxres.wire.message import EVENT, ROLE_OWNER, Message
from tests.errors import refused
from tests.modules.resource.queries import contexts
from tests.wire.raw import RawClient

NOBODY = 65534


def test_what_a_client_says_of_itself_is_overwritten(instance):
    running = instance("--size", 2)
    claims = {"userid": os.getuid() + 1, "rolemask": 0x1, "routes": ("someone", "else")}
    with RawClient(running.uri_of(1)) as raw:
        seen = raw.ask("broker.ping", {}, number=0, **claims).json()
        assert (seen["userid"], seen["route"]) == (os.getuid(), "1!0")
        assert seen["rolemask"] & ROLE_OWNER
        answer = raw.ask("resource.drain", {"targets": "1"}, **claims)
        assert not answer.number, answer.error()
        raw.ask("event.subscribe", {"topic": "test"})
        raw.send(Message(EVENT, "test", **claims))
        assert raw.receive().userid == os.getuid()
    assert contexts(running.client(), "drain")[0]["userid"] == os.getuid()


def test_the_owner_may_act_as_a_guest(instance):
    with RawClient(instance().uri) as raw:
        seen = raw.ask("broker.ping", {}, userid=7, rolemask=0x2).json()
        assert seen["userid"] == 7 and not seen["rolemask"] & ROLE_OWNER


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_a_guest_is_who_the_kernel_says_and_has_so_many_connections(instance):
    running = instance("--conf", "access.allow-guest-user=true", env={"TMPDIR": "/tmp"})
    os.seteuid(NOBODY)
    try:
        with contextlib.ExitStack() as stack:
            raw = stack.enter_context(RawClient(running.uri))
            for claims in ({"userid": 7, "rolemask": 0x2}, {"userid": 0, "rolemask": 0x1}):
                seen = raw.ask("broker.ping", {}, **claims).json()
                assert seen["userid"] == NOBODY and not seen["rolemask"] & ROLE_OWNER
            for _ in range(guests.MAX_CONNECTIONS - 1):
                stack.enter_context(Client(running.uri))
            with refused(errno.EMFILE):
                Client(running.uri)
    finally:
        os.seteuid(0)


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
