"""A node that has no rank yet asks rank 0 for one, over the same link that it will attach by."""

import errno
import os
from typing import Any

import msgpack
import zmq

from fluxres.broker.admission import Hello
from fluxres.broker.curve import secure_client
from fluxres.broker.link import HANDSHAKE_FAILED, Kind
from fluxres.broker.wiring import Peer
from fluxres.config.keys import Keys
from fluxres.model.errors import InputError

_TIMEOUT_S = 30


def apply(root: Peer, keys: Keys | None, wish: dict[str, Any], *, ipv6: bool) -> dict[str, Any]:
    """`wish` is the request of `resource.join`, and the result its response."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.ipv6 = 0, ipv6
        socket.routing_id = b"-1.%d" % int.from_bytes(os.urandom(7))
        secure_client(socket, keys, root.key)
        with socket.get_monitor_socket(HANDSHAKE_FAILED) as failures:
            failures.linger = 0
            try:
                socket.connect(root.endpoint)
            except zmq.ZMQError:
                raise InputError(f"cannot connect to {root.endpoint}: correct `connect`") from None
            socket.send(msgpack.packb((Kind.APPLY, wish, *Hello.ours(wish["host"], ""))))
            ready = zmq.select([socket, failures], [], [], _TIMEOUT_S)[0]
            socket.disable_monitor()
        if socket in ready:
            kind, answer = msgpack.unpackb(socket.recv())
            if kind != Kind.WELCOME:
                raise InputError(f"cannot join: {answer}")
            return dict(answer)
    if ready:
        text = "refused this node's CURVE key: copy rank 0's bootstrap.curve_cert to this node"
    else:
        text = (
            f"did not answer in {_TIMEOUT_S} s: check that it runs, and that this node reaches it"
        )
    raise OSError(errno.EHOSTUNREACH, f"rank 0 at {root.endpoint} {text}")
