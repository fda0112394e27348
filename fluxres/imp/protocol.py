"""What passes over the root service's socket: one request on each connection, as a line of JSON.

The service speaks first: {} to a user whom it serves, and otherwise a refusal.

    {"run": NAME, "env": {...}, "timeout_s": SECONDS}
        is answered by {"status": NUMBER or null, "output": TEXT} once the program has ended.

    {"shell": J, "limits": {...}}
        is answered by {"warnings": [...]} with a socket, whose other end the shell has.
        Once nothing of the job is left, there follows {"all_dead": BOOLEAN, "ran_out": BOOLEAN}.

A refusal is {"errno": NUMBER, "error": TEXT}. When the client shuts its side of the connection,
everything that the request has started is killed.
"""

import errno
import json
import os
import socket
from collections.abc import Sequence
from typing import Any

DEFAULT_SOCKET = "/run/fluxres-imp/socket"
MAX_SIGNED_BYTES = 2 * 2**20

Json = dict[str, Any]


def encode(message: Json) -> bytes:
    return json.dumps(message).encode() + b"\n"


def send(connection: socket.socket, message: Json, fds: Sequence[int] = ()) -> None:
    line = encode(message)
    if rest := line[socket.send_fds(connection, [line], fds) :]:
        connection.sendall(rest)


def decode_answer(line: bytes) -> Json:
    """A refusal raises OSError."""
    if not line.endswith(b"\n"):
        raise OSError(errno.ECONNRESET, "the root service hung up: see its log")
    answer: Json = json.loads(line)
    if "errno" in answer:
        raise OSError(answer["errno"], f"the root service refused: {answer['error']}")
    return answer


def unreachable(path: str, error: OSError) -> OSError:
    cause = os.strerror(error.errno) if error.errno else error
    text = f"cannot reach the root service at {path}: {cause}. Start 'fluxres imp' on this node"
    return OSError(error.errno or errno.EIO, text)
