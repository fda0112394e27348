"""A resource stream that takes up where it broke."""

import contextlib
import math
import time
from collections.abc import Iterator

from fluxres.client.blocking import Client
from fluxres.client.reconnect import GIVE_UP_S, Retry, is_restartable
from fluxres.wire.message import Json


def resuming(
    client: Client, topic: str, payload: Json | None = None, *, timeout_s: float = math.inf
) -> Iterator[Json]:
    """The responses of discover, monitor or journal, through lost links and restarts of rank 0.

    After a break, the next response has `snapshot`, which is true if it starts over. `timeout_s`
    is for the whole stream. If the client's own broker is one that restarts, the stream has a
    connection of its own.
    """
    request, epoch, deadline = dict(payload or {}), None, time.monotonic() + timeout_s
    may_restart = is_restartable(client, timeout_s)
    # A service that has never answered is not waited for.
    retry = Retry(give_up_s=0.0, restart_s=GIVE_UP_S if may_restart else 0.0, deadline=deadline)
    with Client(client.uri) if may_restart else contextlib.nullcontext(client) as reader:
        while True:
            with retry:
                if may_restart:
                    reader.reconnect_if_lost()
                with reader.stream(topic, request) as stream:
                    while (response := stream.next(deadline - time.monotonic())) is not None:
                        retry.reset()
                        if epoch := response.get("epoch", epoch):
                            retry.give_up_s = math.inf
                        if (seq := _seq_of(response)) is not None:
                            request["since"] = {"epoch": epoch, "seq": seq}
                        yield response
                return


def _seq_of(response: Json) -> int | None:
    events = response.get("events")
    seq: int | None = events[-1]["context"]["seq"] if events else response.get("seq")
    return seq
