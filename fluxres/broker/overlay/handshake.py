"""Tells a refused CURVE key from a connection that merely broke during the handshake.

libzmq reports a failed handshake to a client as one of three events:

- FAILED_AUTH: the server knows the client's key, and does not admit it.
- FAILED_PROTOCOL: the server uses another mechanism, or sent something that makes no sense.
- FAILED_NO_DETAIL: the connection closed or timed out, for whatever reason.

A server that cannot decrypt the client's first command hangs up without a word. So the usual
wrong key gives FAILED_NO_DETAIL, as does a port proxy that has no server behind it. What differs
is that a server with another key still answers ZeroMQ's greeting (ZeroMQ RFC 23).
"""

import asyncio
from collections import Counter

import zmq

from fluxres.broker.overlay.endpoints import Peer

HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)

_REFUSALS_IN_A_ROW = 5  # A server may come up between a failed handshake and our greeting.
_GREETING_TIMEOUT_S = 2.0
_SIGNATURE_AND_VERSION = b"\xff" + bytes(8) + b"\x7f\x03"
_GREETING_BYTES = 64
_MECHANISM = slice(12, 32)


class KeyCheck:
    """Counts, for each peer, the attempts in a row that failed although a server was there."""

    def __init__(self) -> None:
        self._refusals = Counter[Peer]()

    def reset(self, peer: Peer) -> None:
        """An attempt ended in some other way than a failed handshake."""
        del self._refusals[peer]

    async def is_refused(self, peer: Peer, event: int) -> bool:
        """Note a failed handshake, and say whether the key is by now known to be the cause."""
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            return True
        mechanism = await _mechanism_at(peer.endpoint)
        if mechanism == b"CURVE" or (mechanism and peer.key):
            self._refusals[peer] += 1
        else:
            self.reset(peer)
        return self._refusals[peer] >= _REFUSALS_IN_A_ROW


async def _mechanism_at(endpoint: str) -> bytes:
    """The security mechanism of the ZeroMQ server there. Empty if no such server answers."""
    try:
        async with asyncio.timeout(_GREETING_TIMEOUT_S):
            reader, writer = await _connect(endpoint)
            try:
                writer.write(_SIGNATURE_AND_VERSION)
                greeting = await reader.readexactly(_GREETING_BYTES)
            finally:
                writer.close()
    except (OSError, EOFError):
        return b""
    return greeting[_MECHANISM].rstrip(b"\0") if greeting[0] == 0xFF else b""


async def _connect(endpoint: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    scheme, _, address = endpoint.partition("://")
    if scheme == "ipc":  # ZeroMQ writes the abstract namespace as @.
        return await asyncio.open_unix_connection(
            "\0" + address[1:] if address.startswith("@") else address
        )
    host, _, port = address.rpartition(";")[2].rpartition(":")  # A source address ends with ;.
    return await asyncio.open_connection(host.strip("[]"), int(port))
