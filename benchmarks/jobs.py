"""Short jobs, beside their floor, HyperQueue and flux-core; a nested start; 500 jobs at once.

Run as `python -m benchmarks.jobs`. Each system is driven as its users drive it, on this machine's
own cores. The times include the commands' start, but not the instance's.
"""

import argparse
import contextlib
import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.common import FLUX, FLUXRES, SYSTEMS, Instance, instance, medians_s, time_s
from benchmarks.skeleton import skeleton

TRUE = "/bin/true"
_FLUX_SHARE = 10  # flux-core gets a tenth of the jobs, so that its turn is no longer than ours.

Batch = Callable[[int], object]  # Runs so many jobs of TRUE, and returns when all have ended.


def xargs(jobs: int) -> None:
    command = ["xargs", "-n1", f"-P{os.cpu_count()}", TRUE]
    subprocess.run(command, input=b"x\n" * jobs, check=True)


def submit(running: Instance, program: str, jobs: int) -> None:
    """No system writes an output file for each job."""
    running.run(
        program, "submit", "--quiet", f"--cc=1-{jobs}", "--output=/dev/null", "--wait", TRUE
    )


@contextlib.contextmanager
def hyperqueue() -> Iterator[Batch]:
    from hyperqueue import Job, LocalCluster

    def run(jobs: int) -> None:
        job = Job()
        for _ in range(jobs):
            job.program([TRUE], stdout=None, stderr=None)
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
            client.wait_for_jobs([client.submit(job)])

    with tempfile.TemporaryDirectory() as folder, LocalCluster(folder) as cluster:
        cluster.start_worker()
        client = cluster.client()
        yield run


def compare_rates(jobs: int, turns: int, after: int, at_once: bool = False) -> None:
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(instance(FLUXRES))
        batches: dict[str, tuple[Batch, int]] = {
            "fluxres": (partial(submit, ours, FLUXRES), jobs),
            f"xargs -P{os.cpu_count()}": (xargs, jobs),
            "skeleton": (stack.enter_context(skeleton(TRUE)), jobs),
        }
        if importlib.util.find_spec("hyperqueue"):
            batches["HyperQueue"] = stack.enter_context(hyperqueue()), jobs
        else:
            print("the package hyperqueue is not installed: HyperQueue is skipped")
        if FLUX:
            theirs = stack.enter_context(instance(FLUX))
            batches["flux-core"] = partial(submit, theirs, FLUX), jobs // _FLUX_SHARE
            batches["fluxres, by flux submit"] = partial(submit, ours, FLUX), jobs
        for batch, _ in batches.values():
            batch(10)  # Each system starts its workers.
        _print_rates(batches, turns)
        if after:
            before_mb = ours.memory_mb()
            size = after if at_once else jobs
            for done in range(0, after, size):
                submit(ours, FLUXRES, min(size, after - done))
            print(f"after {after:,} more, rank 0 has {ours.memory_mb():.0f} MB ({before_mb:.0f}):")
            _print_rates(batches, turns)


def _print_rates(batches: dict[str, tuple[Batch, int]], turns: int) -> None:
    times_s = medians_s([partial(batch, jobs) for batch, jobs in batches.values()], 1, turns)
    rates = [jobs / taken_s for (_, jobs), taken_s in zip(batches.values(), times_s, strict=True)]
    for name, rate in zip(batches, rates, strict=True):
        print(
            f"{name:>24}: {rate:5.0f} jobs a second; fluxres has {rates[0] / rate:.2f} times that"
        )


def compare_command(words: str, runs: int) -> None:
    """From prompt to prompt."""
    with contextlib.ExitStack() as stack:
        commands = [
            partial(stack.enter_context(instance(program)).run, program, *words.split())
            for program in SYSTEMS
        ]
        medians_s(commands, 1)  # This warms the instances up.
        medians = medians_s(commands, 1, runs)
    peer = f", flux-core {medians[1]:.3f} s: {medians[1] / medians[0]:.1f} times" if FLUX else ""
    print(f"`{words}`: fluxres {medians[0]:.3f} s{peer}")


def time_wide_batch() -> None:
    """These are the instance's first jobs, so the scheduler's start counts too."""
    with instance(FLUXRES, "--conf", 'resource.config=[{hosts="n0", cores="0-499"}]') as running:
        words = ["submit", "--cc=1-500", "--output=/dev/null", "--wait", "sleep", "10"]
        wall_s = time_s(partial(running.run, FLUXRES, *words))
    print(f"500 jobs of `sleep 10` on 500 configured cores: {wall_s:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000, help="in each batch")
    parser.add_argument("--turns", type=int, default=3, help="batches, of which the median counts")
    parser.add_argument("--after", type=int, default=0, help="measure again after so many jobs")
    parser.add_argument("--at-once", action="store_true", help="queue those all in one batch")
    args = parser.parse_args()
    if not FLUX:
        print("flux is not on PATH: flux-core is skipped")
    compare_rates(args.jobs, args.turns, args.after, args.at_once)
    compare_command("run true", 5 * args.turns)
    compare_command("alloc -n1 true", args.turns)
    time_wide_batch()


if __name__ == "__main__":
    main()
