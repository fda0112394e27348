"""Tries again through breaks that pass: a module's reload, a lost link, a restart of rank 0."""

import errno
import math
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import TypeVar

from fluxres.client.blocking import Client
from fluxres.wire.errors import facts_of

T = TypeVar("T")

GIVE_UP_S = 60.0

_PASSING = (errno.ENOSYS, errno.EHOSTUNREACH)  # A module is reloading, or a link was lost.
_CONNECTED_S = 5.0  # An attempt that broke only after so long had got through, and was waiting.


class Retry:
    """Guards one attempt in a loop, by `with` or `async with`.

    It swallows an error that may pass, and pauses before the next attempt. It lets the error
    through once attempts have failed for `give_up_s` with no call of `reset` between them.
    The loss of the client's own broker has a limit of its own, `restart_s`. No attempt follows
    `deadline`, on the monotonic clock. With `every_error`, any OSError counts as one that may pass.
    """

    def __init__(
        self,
        *,
        give_up_s: float = GIVE_UP_S,
        restart_s: float = 0.0,
        pause_s: float = 0.1,
        deadline: float = math.inf,
        every_error: bool = False,
    ) -> None:
        self.give_up_s, self.restart_s = give_up_s, restart_s
        self._pause_s, self._deadline, self._every_error = pause_s, deadline, every_error
        self._failing_since: float | None = None
        self._began_at = 0.0

    def reset(self) -> None:
        """An attempt has got through, so the next break has the whole of `give_up_s` again."""
        self._failing_since = None

    def _allows(self, error: object, now: float) -> bool:
        if not isinstance(error, OSError):
            return False
        if self._every_error or error.errno in _PASSING:
            limit_s = self.give_up_s
        elif error.errno == errno.ECONNRESET or "unreachable" in facts_of(error):
            limit_s = self.restart_s
        else:
            return False
        is_break = error.errno in (*_PASSING, errno.ECONNRESET)
        if self._failing_since is None or (is_break and now - self._began_at > _CONNECTED_S):
            self._failing_since = now
        return now < min(self._failing_since + limit_s, self._deadline)

    def __enter__(self) -> None:
        self._began_at = time.monotonic()

    def __exit__(self, _: object, error: object, __: object) -> bool:
        if is_allowed := self._allows(error, time.monotonic()):
            time.sleep(self._pause_s)
        return is_allowed

    async def __aenter__(self) -> None:
        self._began_at = _loop_time()

    async def __aexit__(self, _: object, error: object, __: object) -> bool:
        import asyncio

        if is_allowed := self._allows(error, _loop_time()):
            await asyncio.sleep(self._pause_s)
        return is_allowed


def _loop_time() -> float:
    import asyncio  # Not at the top: it would double the start-up time of blocking commands.

    return asyncio.get_running_loop().time()


def reopening(
    client: Client,
    open_stream: Callable[[Client], AbstractContextManager[Iterable[T]]],
    retry: Retry | None = None,
) -> Generator[T, None, None]:
    """The responses of a stream, to its clean end. `open_stream` is called again after a break.

    By default the client also connects again, if its own broker is one that restarts.
    """
    retry = retry or Retry(restart_s=GIVE_UP_S if is_restartable(client) else 0.0)
    while True:
        with retry:
            client.reconnect_if_lost()
            with open_stream(client) as responses:
                for response in responses:
                    retry.reset()
                    yield response
            return


async def reopening_async(
    open_stream: Callable[[], AbstractAsyncContextManager[AsyncIterable[T]]],
    retry: Retry | None = None,
) -> AsyncGenerator[T, None]:
    """`reopening`, for the streams of an `AsyncClient` or of a module's client."""
    retry = retry or Retry()
    while True:
        async with retry, open_stream() as responses:
            async for response in responses:
                retry.reset()
                yield response
            return


def is_restartable(client: Client, timeout_s: float | None = None) -> bool:
    """Whether the client's broker is of a system instance, where jobs outlive their brokers."""
    try:
        reply = client.rpc("attr.get", {"name": "broker.restartable"}, timeout_s=timeout_s)
    except FileNotFoundError:  # Flux's brokers lack the attribute.
        return False
    return bool(int(reply["value"]))


def restart_patience_s(reattach_timeout: str) -> float:
    """Those who wait for jobs give a broker as long to come back as the jobs do.

    They give it longer if that is short, since only the broker can tell them how the jobs ended.
    """
    return max(GIVE_UP_S, float(reattach_timeout))
