"""How long rank 0 keeps others waiting, and what memory it takes, when there are many jobs.

Run as `python -m benchmarks.backlog`. A stall is the slowest of the pings that are sent, one after
the other, while a command runs.
"""

import argparse
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.common import FLUXRES, Instance, instance, time_s
from fluxres.model.jobspec import Demand, Jobspec, encode_jobspec

_PING_EVERY_S = 0.002
_MOST_AT_ONCE = 100_000


def watch(running: Instance, what: str, *words: str) -> None:
    with ThreadPoolExecutor(1) as thread:
        command = thread.submit(time_s, partial(running.run, FLUXRES, *words))
        stall_s = 0.0
        while not command.done():
            stall_s = max(stall_s, time_s(partial(running.client.attribute, "rank")))
            time.sleep(_PING_EVERY_S)
    print(
        f"{what}: {command.result():.2f} s, longest stall {stall_s * 1000:.0f} ms, "
        f"rank 0 has {running.memory_mb():.0f} MB",
        flush=True,
    )


def first_screen_s(running: Instance, *words: str) -> float:
    began = time.perf_counter()
    with subprocess.Popen([FLUXRES, *words], stdout=subprocess.PIPE, env=running.env()) as jobs:
        assert jobs.stdout
        for _ in range(24):
            jobs.stdout.readline()
        taken_s = time.perf_counter() - began
        jobs.kill()
    return taken_s


def many_jobs(queued: int, ended: int) -> None:
    with instance(FLUXRES) as running:
        running.run(FLUXRES, "submit", "--output=/dev/null", "-N1", "--exclusive", "sleep", "inf")
        for done in range(0, ended, _MOST_AT_ONCE):
            count = min(_MOST_AT_ONCE, ended - done)
            ids = running.run(FLUXRES, "submit", f"--cc=1-{count}", "--urgency=0", "true").split()
            running.client.rpc("job-manager.cancel", {"ids": list(map(int, ids))}, timeout_s=600)
        watch(running, f"submit {queued:,}", "submit", "--quiet", f"--cc=1-{queued}", "true")
        watch(running, "list them", "jobs", "--json")
        for words in (["jobs"], ["jobs", "-a"]):
            taken_s = first_screen_s(running, *words)
            print(f"first screen of `{' '.join(words)}`, with {ended:,} ended: {taken_s:.2f} s")
        watch(running, "cancel them", "cancel", "--all")


def equal_environments(jobs: int) -> None:
    environment = {"LARGE": os.urandom(50_000).hex()}
    with instance(FLUXRES, "--sched", "none") as running:
        for number in range(jobs):
            spec = Jobspec(Demand(), ("echo", str(number)), cwd="/", environment=environment)
            running.client.rpc("job-manager.submit", {"jobspec": encode_jobspec(spec)})
        files = Path(running.client.attribute("statedir")).glob("jobs.sqlite*")
        store_mb = sum(file.stat().st_size for file in files) / 1e6
        print(
            f"{jobs:,} jobs with one environment of 100 KB: rank 0 has "
            f"{running.memory_mb():.0f} MB, the store {store_mb:.1f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queued", type=int, default=100_000)
    parser.add_argument("--ended", type=int, default=0, help="jobs that have ended before")
    args = parser.parse_args()
    many_jobs(args.queued, args.ended)
    equal_environments(3000)


if __name__ == "__main__":
    main()
