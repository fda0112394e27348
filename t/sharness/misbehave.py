"""misbehave.py FAULT: be a faulty client of $FLUXRES_URI, and print what the broker does then."""

import errno
import os
import struct
import sys

from fluxres.wire.framing import encode_frame
from fluxres.wire.limits import MAX_REQUEST_BYTES
from fluxres.wire.message import REQUEST, RESPONSE, STREAMING, Message
from tests.wire.raw import RawClient

PING = encode_frame(Message(REQUEST, "broker.ping"))

with RawClient(os.environ["FLUXRES_URI"]) as client:
    match sys.argv[1]:
        case "not-a-frame":
            client.socket.sendall(b"GET / HTTP/1.1\r\n\r\n")
        case "bad-header":
            client.socket.sendall(PING[:-20] + bytes(20))
        case "oversized":
            client.socket.sendall(PING[:4] + struct.pack("!I", MAX_REQUEST_BYTES + 1))
        case "not-json":
            client.request("resource.drain", b"{")
        case "wrong-type":
            client.request("resource.drain", {"targets": [1]})
        case "stray-response":
            client.send(Message(RESPONSE, "resource.monitor", routes=("a", "b")))
            client.request("broker.ping")
        case "half-a-frame":
            client.socket.sendall(PING[:-3])
            sys.exit()
        case "leave-mid-stream":
            for topic in ("monitor", "journal", "discover"):
                client.request(f"resource.{topic}", flags=STREAMING)
            client.receive()
            sys.exit()
    response = client.receive()
    print("dropped" if response is None else errno.errorcode.get(response.number, "served"))
