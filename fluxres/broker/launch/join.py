"""A node that has no rank yet asks rank 0 for one, over the same link that it will attach by."""

import asyncio
import errno
import os
import time
from typing import Any

import msgpack
import zmq
from zmq.utils.monitor import recv_monitor_message

from fluxres.broker.overlay.admission import Hello
from fluxres.broker.overlay.curve import secure_client
from fluxres.broker.overlay.endpoints import Peer
from fluxres.broker.overlay.handshake import HANDSHAKE_FAILED, KeyCheck
from fluxres.broker.overlay.link import Kind
from fluxres.config.keys import Keys
from fluxres.model.errors import InputError

_TIMEOUT_S = 30
_RETRY_S = 0.2


def request_rank(
    root: Peer, keys: Keys | None, wish: dict[str, Any], *, ipv6: bool
) -> dict[str, Any]:
    """`wish` is the request of `resource.join`, and the result its response."""
    deadline, key_check = time.monotonic() + _TIMEOUT_S, KeyCheck()
    text = f"did not answer in {_TIMEOUT_S} s: check that it runs, and that this node reaches it"
    while (left_s := deadline - time.monotonic()) > 0:
        place, event = _ask(root, keys, wish, ipv6, left_s)
        if place is not None:
            return place
        if event and asyncio.run(key_check.is_refused(root, event)):
            text = "refused this node's CURVE key: copy rank 0's bootstrap.curve_cert to this node"
            break
        time.sleep(_RETRY_S)
    raise OSError(errno.EHOSTUNREACH, f"rank 0 at {root.endpoint} {text}")


def _ask(
    root: Peer, keys: Keys | None, wish: dict[str, Any], ipv6: bool, timeout_s: float
) -> tuple[dict[str, Any] | None, int]:
    """One attempt. It gives the response, or the event of a failed handshake, or neither."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.ipv6 = 0, ipv6 or "[" in root.endpoint
        socket.routing_id = b"-1.%d" % int.from_bytes(os.urandom(7))
        secure_client(socket, keys, root.key)
        with socket.get_monitor_socket(HANDSHAKE_FAILED) as failures:
            failures.linger = 0
            try:
                socket.connect(root.endpoint)
            except zmq.ZMQError:
                raise InputError(f"cannot connect to {root.endpoint}: correct `connect`") from None
            socket.send(msgpack.packb((Kind.APPLY, wish, *Hello.ours(wish["host"], ""))))
            ready = zmq.select([socket, failures], [], [], timeout_s)[0]
            event = int(recv_monitor_message(failures)["event"]) if failures in ready else 0
            socket.disable_monitor()
        if socket in ready:
            kind, answer = msgpack.unpackb(socket.recv())
            if kind != Kind.WELCOME:
                raise InputError(f"cannot join: {answer}")
            return dict(answer), 0
    return None, event
