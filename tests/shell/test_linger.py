import select
import socket
import time

import pytest

from fluxres.shell.channel import Channel, unpacker
from fluxres.shell.linger import LingeringStarts
from fluxres.shell.loop import Loop


@pytest.fixture
def link():
    """The shell's loop and connection, and a function that returns what the broker has got."""
    ours, theirs = socket.socketpair()
    loop, messages = Loop(), unpacker()
    shell = LingeringStarts(Channel(loop, ours.detach()), loop)

    def received():
        shell_is_silent = not select.select([theirs], [], [], 0)[0]
        messages.feed(b"" if shell_is_silent else theirs.recv(4096))
        return list(messages)

    with theirs:
        yield loop, shell, received
    shell.close()


def test_a_start_leaves_with_the_next_message_and_keeps_its_time(link):
    _, shell, received = link
    before = time.time()
    shell.send("started", "out", ())
    after = time.time()
    assert received() == []
    shell.send("taken")
    (kind, made_at, *start), taken = received()
    assert (kind, start, taken) == ("at", ["started", "out", ()], ("taken",))
    assert before <= made_at <= after


def test_a_start_leaves_by_itself_if_nothing_follows(link):
    loop, shell, received = link
    shell.send("started", "out", ())
    while not (messages := received()):
        loop.turn()
    assert [message[2] for message in messages] == ["started"]


def test_a_start_that_other_shells_wait_for_leaves_at_once(link):
    _, shell, received = link
    shell.send("started", "out", ("/link",))
    assert received() == [("started", "out", ("/link",))]
