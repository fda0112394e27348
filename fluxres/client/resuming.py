"""A resource stream that takes up where it broke."""

import math
import time
from collections.abc import Iterator

from fluxres.client.blocking import Client
from fluxres.client.session import PASSING_ERRORS
from fluxres.wire.message import Json

_RETRY_S = 0.1


def resuming(
    client: Client, topic: str, payload: Json | None = None, *, timeout_s: float = math.inf
) -> Iterator[Json]:
    """The responses of discover, monitor or journal, through lost links and restarts of rank 0.

    After a break, the next response has `snapshot`, which is true if it starts over. `timeout_s`
    is for the whole stream.
    """
    request, deadline = dict(payload or {}), time.monotonic() + timeout_s
    epoch = None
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
            if epoch is None or error.errno not in PASSING_ERRORS or time.monotonic() > deadline:
                raise
        time.sleep(_RETRY_S)


def _seq_of(response: Json) -> int | None:
    events = response.get("events")
    seq: int | None = events[-1]["context"]["seq"] if events else response.get("seq")
    return seq
