import errno
import types

import pytest

from fluxres.client.reconnect import Retry
from fluxres.client.session import unreachable

RESET, NO_ROUTE = OSError(errno.ECONNRESET, "hung up"), OSError(errno.EHOSTUNREACH, "offline")
SILENT = unreachable("/run/broker", TimeoutError())


@pytest.mark.parametrize(
    ("error", "lasts_s", "goes_on"),
    [(RESET, 1, False), (NO_ROUTE, 1, False), (SILENT, 30, False)]
    + [(error, 30, True) for error in (RESET, NO_ROUTE)],
)
def test_each_break_of_a_long_wait_has_the_whole_patience(monkeypatch, error, lasts_s, goes_on):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now, sleep=lambda _: None)
    monkeypatch.setattr("fluxres.client.reconnect.time", clock)
    retry = Retry(give_up_s=60, restart_s=60)
    try:
        while clock.now < 600:
            with retry:
                clock.now += lasts_s
                raise error
    except OSError:
        assert clock.now == lasts_s + 60
    assert (clock.now == 600) == goes_on
