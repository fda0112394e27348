"""A lease, from its holder's side: through lost links, reloads and restarts of rank 0."""

import contextlib
import errno
import math
import os
import socket
import sys
import time

from fluxres.client import Client, Stream
from fluxres.client.reconnect import GIVE_UP_S, Retry
from fluxres.model.duration import format_duration
from fluxres.model.errors import brief
from fluxres.model.pools import Wants
from fluxres.wire.message import Json

_TICK_S = 0.05
_SLOW_S = 2.0
_RELEASE_S = 5.0


class Holder:
    def __init__(self, wants: Wants, ttl_s: float, command: str) -> None:
        holder = f"{brief(command, 40)} (pid {os.getpid()} on {socket.gethostname()})"
        self._key, self.ttl_s = os.urandom(8).hex(), ttl_s
        self._request = {"key": self._key, "pools": dict(wants), "ttl": ttl_s, "holder": holder}
        self.loss: OSError | None = None
        self._lease: Json | None = None  # Set once it may be used.
        self.safe_until = math.inf  # On the monotonic clock. Until then, nobody else gets it.
        self._granted: Json | None = None
        self._client: Client | None = None
        self._stream: Stream[Json] | None = None
        self._renewal: tuple[float, Stream[Json]] | None = None  # With the time when it was sent.
        self._renew_at, self._place = 0.0, 0
        self._retry = Retry(pause_s=_TICK_S)

    def wait(self) -> Json:
        self._client = Client()
        tell_at = time.monotonic() + _SLOW_S if sys.stderr.isatty() else math.inf
        while not self._lease:
            self._step()
            if self._place and time.monotonic() > tell_at:
                print(f"fluxres: waiting for a lease, at place {self._place}", file=sys.stderr)
                tell_at = math.inf
        return self._lease

    def keep(self) -> None:
        """Renew it until it is lost."""
        try:
            while True:
                self._step()
        except OSError as error:
            self.loss = error

    def _step(self) -> None:
        """Raises OSError if the lease is refused or lost."""
        # A request that was never queued fails at once, and a held lease is never given up.
        patience_s = math.inf if self._lease else GIVE_UP_S if "since" in self._request else 0.0
        self._retry.give_up_s = self._retry.restart_s = patience_s
        with self._retry:
            try:
                with contextlib.suppress(TimeoutError):
                    self._listen()
                with contextlib.suppress(TimeoutError):
                    self._renew()
            except OSError:
                self.hang_up()
                raise

    def _listen(self) -> None:
        if self._stream is None:
            self._client = self._client or Client()
            # Detached, since the command outlives this connection by a moment at least.
            request = self._request | {"held": self._lease is not None, "detached": True}
            self._stream = self._client.stream("pool.acquire", request)
        wait_s = 0 if self._renewal else self._renew_at - time.monotonic() if self._granted else 1
        if (response := self._stream.next(wait_s)) is None:
            raise OSError(errno.ENODATA, "the lease was released, or the instance shut down")
        self._retry.reset()
        if "place" in response:
            self._place, self._request["since"] = response["place"], response["since"]
        else:
            self._granted, self._renew_at = response, 0.0

    def _renew(self) -> None:
        """The time counts from the request, and even the grant is not trusted before one."""
        now = time.monotonic()
        if self._granted and self._client and not self._renewal and now >= self._renew_at:
            self._renewal = now, self._client.stream("pool.renew", {"key": self._key})
        if self._renewal:
            sent_at, answer = self._renewal
            answer.next(_TICK_S)
            answer.cancel()
            self._renewal, self._renew_at = None, sent_at + self.ttl_s / 10
            self._lease, self.safe_until = self._granted, sent_at + self.ttl_s

    def lapse(self) -> OSError:
        text = f"the lease could not be renewed for {format_duration(self.ttl_s)}"
        return OSError(errno.ETIME, f"{text}: check that rank 0 runs, or give a longer --ttl")

    def hang_up(self) -> None:
        if self._client:
            self._client.close()
        self._client = self._stream = self._renewal = self._granted = None

    def release(self) -> None:
        """If this fails, the lease lapses."""
        with contextlib.suppress(OSError), Client() as client:
            client.rpc("pool.release", {"key": self._key}, timeout_s=_RELEASE_S)
