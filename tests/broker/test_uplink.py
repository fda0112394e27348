"""A broker whose own loop is slow, while ZeroMQ's thread goes on connecting."""

import asyncio
import logging
import time
import uuid

import msgpack
import pytest
import zmq
import zmq.asyncio

from fluxres.broker.clock import SYSTEM_CLOCK
from fluxres.broker.overlay.endpoints import Endpoints, Peer
from fluxres.broker.overlay.link import Kind
from fluxres.broker.overlay.membership import Timing
from fluxres.broker.overlay.network import ZmqNetwork
from fluxres.broker.overlay.overlay import Overlay
from fluxres.model.hostlist import Hostlist


def stall():
    """The fault itself. The loop stands still, as on a node whose cores are all busy."""
    time.sleep(0.05)


@pytest.mark.asyncio
async def test_an_attempt_that_failed_before_its_welcome_makes_no_link(caplog):
    """Such a link would end at once, and the parent would take that for the node's death."""
    caplog.set_level(logging.INFO)
    root = Peer(0, f"ipc://@{uuid.uuid4()}")
    endpoints = Endpoints(1, "n1", (root,), is_system_instance=True, waits_for_parent=False)
    hosts, network, ends = Hostlist.parse("n[0-1]"), ZmqNetwork(endpoints), []
    overlay = Overlay(endpoints, hosts, Timing(), 1, network, SYSTEM_CLOCK, ends.clear, ends.append)
    welcome = msgpack.packb((Kind.WELCOME, [root], None))
    with zmq.Context() as context, context.socket(zmq.ROUTER) as parent:
        parent.linger = 0
        await overlay.attach()
        overlay.come_online()
        await asyncio.sleep(0)  # It dials, and nobody listens yet.
        stall()
        parent.bind(root.endpoint)
        first, _ = parent.recv_multipart()
        parent.send_multipart([first, welcome])
        stall()
        with zmq.asyncio.Socket.from_socket(parent) as later:
            kind = None
            while kind != Kind.REPORT:
                child, packet = await later.recv_multipart()
                if (kind := msgpack.unpackb(packet)[0]) == Kind.HELLO:
                    await later.send_multipart([child, welcome])
            assert "link to rank 0 ended" not in caplog.text
            assert overlay.router.parent and not ends
            await overlay.close(whole_tree=True)
