"""A client that sends any message, and shows responses as they are."""

import itertools
import socket
from collections import deque

from fluxres.wire.framing import FrameReader, encode_frame
from fluxres.wire.message import REQUEST, Message, json_payload
from tests.instance import PATIENCE_S


class RawClient:
    def __init__(self, uri):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_S)
        self.socket.connect(uri.removeprefix("local://"))
        assert self.socket.recv(1) == b"\0"
        self._reader, self._arrived, self._tags = FrameReader(), deque(), itertools.count(1)

    def send(self, message):
        self.socket.sendall(encode_frame(message))

    def request(self, topic, payload=None, **header):
        """The payload is a dict, or bytes that are sent as they are. Returns the matchtag."""
        body = payload if isinstance(payload, bytes) else json_payload(payload)
        message = Message(REQUEST, topic, body, matchtag=next(self._tags))._replace(**header)
        self.send(message)
        return message.matchtag

    def receive(self):
        """The next message, or None once the broker has hung up."""
        while not self._arrived:
            try:
                data = self.socket.recv(2**16)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self._arrived.extend(self._reader.feed(data))
        return self._arrived.popleft()

    def ask(self, topic, payload=None, **header):
        matchtag = self.request(topic, payload, **header)
        response = self.receive()
        assert response.matchtag == matchtag
        return response

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
