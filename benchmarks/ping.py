"""Round trips to the client's own broker, and to its child."""

import contextlib
import re
import statistics
from collections.abc import Iterator
from functools import partial
from itertools import chain

from benchmarks.common import FLUX, SYSTEMS, Instance, Row, instance, medians_s

PINGS, TURNS = 500, 10


def _stock_ms(one: Instance, rank: int) -> list[float]:
    """Without --batch, `flux ping` keeps to its interval, so that one ping is out at a time."""
    said = one.run(str(FLUX), "ping", f"--count={PINGS // 2}", "--interval=1ms", str(rank))
    return [float(ms) for ms in re.findall(r"time=([0-9.]+) ms", said)]


def rows() -> Iterator[Row]:
    with contextlib.ExitStack() as later:
        both = [later.enter_context(instance(program, "-s2")) for program in SYSTEMS]
        for rank, where in enumerate(["local", "one hop"]):
            pings = [partial(one.client.rpc, "broker.ping", {}, rank=rank) for one in both]
            raw_ms = [s * 1e3 for s in medians_s(pings, PINGS, TURNS)]
            yield Row(f"ping, {where}; raw client", "ms", *raw_ms, times=1)
            if FLUX:
                turns = [[_stock_ms(one, rank) for one in both] for _ in range(TURNS)]
                stock_ms = [statistics.median(chain(*ms)) for ms in zip(*turns, strict=True)]
                yield Row(f"ping, {where}; `flux ping`", "ms", *stock_ms, times=1)
