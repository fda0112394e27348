"""CURVE on the tree's sockets. ZeroMQ encrypts, and asks us who may connect (its ZAP protocol)."""

from typing import Any

import zmq
from zmq.utils import z85

from fluxres.broker.overlay.link import Socket
from fluxres.config.keys import Keys

_ZAP_ENDPOINT = "inproc://zeromq.zap.01"


def secure_client(socket: "zmq.Socket[bytes]", keys: Keys | None, server_key: str) -> None:
    if keys and server_key:
        socket.curve_publickey, socket.curve_secretkey = keys.public.encode(), keys.secret.encode()
        socket.curve_serverkey = server_key.encode()


def secure_server(socket: "zmq.Socket[bytes]", keys: Keys) -> Socket:
    """Returns the ZAP handler. Without it, any client that knew the public key would get in."""
    admitted = {z85.decode(key.encode()) for key in (keys.public, *keys.others)}

    def judge(frames: list[bytes]) -> None:
        version, request_id, _domain, _address, _identity, mechanism, *credentials = frames
        is_known = mechanism == b"CURVE" and credentials[0] in admitted
        status = [b"200", b"OK"] if is_known else [b"400", b"unknown key"]
        zap_handler.zmq.send_multipart([version, request_id, *status, b"", b""])

    context: zmq.Context[Any] = socket.context
    zap_handler = Socket(context, zmq.REP, judge)
    zap_handler.zmq.bind(_ZAP_ENDPOINT)
    socket.curve_server, socket.curve_secretkey = True, keys.secret.encode()
    socket.zap_domain = b"fluxres"
    return zap_handler
