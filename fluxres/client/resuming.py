"""A resource stream that takes up where it broke."""

import contextlib
import errno
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from fluxres.client.blocking import Client
from fluxres.client.session import PASSING_ERRORS
from fluxres.wire.message import Json

RETRY_S, GIVE_UP_S = 0.1, 60.0

T = TypeVar("T")


def resuming(
    client: Client, topic: str, payload: Json | None = None, *, timeout_s: float = math.inf
) -> Iterator[Json]:
    """The responses of discover, monitor or journal, through lost links and restarts of rank 0.

    After a break, the next response has `snapshot`, which is true if it starts over. `timeout_s`
    is for the whole stream. If the broker that restarts is the client's own, the stream goes on
    over a connection of its own.
    """
    request, deadline = dict(payload or {}), time.monotonic() + timeout_s
    epoch, may_restart = None, is_restartable(client, timeout_s)
    with contextlib.ExitStack() as own:
        while True:
            try:
                with client.stream(topic, request) as stream:
                    while (response := stream.next(deadline - time.monotonic())) is not None:
                        epoch = response.get("epoch", epoch)
                        if (seq := _seq_of(response)) is not None:
                            request["since"] = {"epoch": epoch, "seq": seq}
                        yield response
                return
            except OSError as error:
                if error.errno == errno.ECONNRESET and may_restart:
                    own.close()
                    client = own.enter_context(redial(partial(Client, client.uri), error, deadline))
                elif not epoch or error.errno not in PASSING_ERRORS or time.monotonic() > deadline:
                    raise
            time.sleep(RETRY_S)


def is_restartable(client: Client, timeout_s: float | None = None) -> bool:
    try:
        reply = client.rpc("attr.get", {"name": "broker.restartable"}, timeout_s=timeout_s)
    except FileNotFoundError:  # Flux's brokers lack the attribute.
        return False
    return bool(int(reply["value"]))


def redial(connect: Callable[[], T], loss: OSError, deadline: float = math.inf) -> T:
    """Raises `loss` if the broker does not come back."""
    deadline = min(deadline, time.monotonic() + GIVE_UP_S)
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            return connect()
        time.sleep(RETRY_S)
    raise loss


def _seq_of(response: Json) -> int | None:
    events = response.get("events")
    seq: int | None = events[-1]["context"]["seq"] if events else response.get("seq")
    return seq
