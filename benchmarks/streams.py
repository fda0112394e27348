"""What streams cost: a reader that stalls, many monitors at once, and the death of a router.

Run as `python -m benchmarks.streams`. Memory is the growth of each broker's peak RSS.
"""

import argparse
import contextlib
import itertools
import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.common import FLUXRES
from fluxres.client import Client
from fluxres.model import IdSet
from fluxres.wire.message import Json

GOAL_MB, GOAL_MONITORS_S, GOAL_RECOVERY_S = 20.0, 1.0, 2.0

_SIZE, _WAY_TO_LEAF = 15, (0, 1, 3, 7)
_HOSTS = 1024
_IN_FLIGHT = 500
_CONNECTIONS = 105
_PATIENCE_S = 120.0

Connect = Callable[[int], Client]


@contextlib.contextmanager
def _instance() -> Iterator[Connect]:
    config = f'resource.config=[{{hosts="n[0-{_HOSTS - 1}]", cores="0-7"}}]'
    command = [FLUXRES, "start", "--size", str(_SIZE), "--fanout", "2", "--conf", config]
    with (
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as start,
        contextlib.ExitStack() as later,
    ):
        later.callback(start.terminate)
        assert start.stdout is not None
        stem = start.stdout.readline().removeprefix("FLUXRES_URI=").strip().removesuffix("0")
        yield lambda rank: later.enter_context(Client(f"{stem}{rank}"))


def _memory_mb(pid: str, field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert match
    return int(match[1]) * 1024 / 1e6


def _up_after(up: IdSet, response: Json | None) -> IdSet:
    assert response is not None
    return (up | IdSet.parse(response["up"])) - IdSet.parse(response["down"])


def stalled_reader(events: int) -> dict[int, float]:
    """A leaf's client stops reading monitor, discover and journal. The MB that each rank grows."""
    with _instance() as connect:
        admin, reader = connect(0), connect(_WAY_TO_LEAF[-1])
        pids = {rank: admin.attribute("broker.pid", rank=rank) for rank in _WAY_TO_LEAF}
        monitor, journal = reader.stream("resource.monitor"), reader.stream("resource.journal")
        reader.stream("resource.discover").next()
        up, seq = _up_after(IdSet(), monitor.next()), 0
        before = {rank: _memory_mb(pid, "VmRSS") for rank, pid in pids.items()}
        turns = itertools.count()
        while seq < events:  # An odd number of ranks, so that drains and undrains go round them.
            replies = []
            for turn in itertools.islice(turns, _IN_FLIGHT):
                topic = "resource.undrain" if turn % 2 else "resource.drain"
                request = {"targets": str(turn % _SIZE), "mode": "update"}
                replies.append(admin.stream(topic, request))
            seq = max((reply.next(_PATIENCE_S) or {})["seq"] for reply in replies)
        growth = {rank: _memory_mb(pid, "VmHWM") - before[rank] for rank, pid in pids.items()}
        truth = admin.rpc("resource.status")
        heard = 0
        while heard < truth["seq"]:
            for event in (journal.next(_PATIENCE_S) or {})["events"]:
                assert event["context"]["seq"] == heard + 1, "the journal skipped an event"
                heard += 1
        with contextlib.suppress(TimeoutError):
            while True:
                up = _up_after(up, monitor.next(1.0))
        assert str(up) == truth["up"], "the monitor ended with the wrong state"
        return growth


def many_monitors(count: int, ranks: Sequence[int], repeats: int) -> list[float]:
    """The seconds from asking for a drain until this one process has read it on every monitor."""
    with _instance() as connect:
        admin = connect(0)
        clients = [connect(ranks[index % len(ranks)]) for index in range(_CONNECTIONS)]
        monitors = [clients[i % _CONNECTIONS].stream("resource.monitor") for i in range(count)]
        for monitor in monitors:
            monitor.next(_PATIENCE_S)
        times_s = []
        for target in map(str, range(repeats)):
            began = time.perf_counter()
            admin.rpc("resource.drain", {"targets": target})
            for monitor in monitors:
                assert (monitor.next(_PATIENCE_S) or {})["down"] == target
            times_s.append(time.perf_counter() - began)
        return times_s


def router_death() -> float:
    """The seconds from `kill -9` of rank 1 until all the others are up."""
    with _instance() as connect:
        admin = connect(0)
        monitor, pid = admin.stream("resource.monitor"), int(admin.attribute("broker.pid", rank=1))
        up, others = _up_after(IdSet(), monitor.next()), IdSet.below(_SIZE) - IdSet([1])
        began = time.perf_counter()
        os.kill(pid, signal.SIGKILL)
        while up != others:
            up = _up_after(up, monitor.next(_PATIENCE_S))
        return time.perf_counter() - began


def _show(what: str, times_s: Sequence[float], goal_s: float) -> None:
    median, worst = statistics.median(times_s), max(times_s)
    print(f"{what}: median {median:.3f} s, worst {worst:.3f} s (goal {goal_s:g} s)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--monitors", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5, choices=range(1, _SIZE + 1), metavar="N")
    args = parser.parse_args()
    growth = ", ".join(f"rank {r} {mb:.1f} MB" for r, mb in stalled_reader(args.events).items())
    print(f"a reader stalled through {args.events} events: {growth} (goal {GOAL_MB:g} MB)")
    for where, ranks in [("rank 0", [0]), (f"{_SIZE} ranks", list(range(_SIZE)))]:
        times_s = many_monitors(args.monitors, ranks, args.repeats)
        _show(f"{args.monitors} monitors on {where} hear of a drain", times_s, GOAL_MONITORS_S)
    times_s = [router_death() for _ in range(args.repeats)]
    _show(f"{_SIZE - 1} ranks are up after their router's death", times_s, GOAL_RECOVERY_S)


if __name__ == "__main__":
    main()
