"""The rate of `true` jobs and the time of a nested start, beside flux-core; and 500 jobs at once.

Run as `python -m benchmarks.jobs`. Each system is driven by its own commands, as a user would, in
an instance of its own. The times include the commands' start, but not the instance's.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile

from benchmarks.common import FLUXRES, environment

_TIMER = """
import subprocess, sys, time
for _ in range(int(sys.argv[1])):
    start = time.perf_counter()
    subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, check=True)
    print(time.perf_counter() - start)
"""


def times_s(start: list[str], command: list[str], repeats: int) -> list[float]:
    """The time of each run of the command, all in one new instance."""
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output(
            [*start, sys.executable, "-c", _TIMER, str(repeats), *command],
            stdin=subprocess.DEVNULL,
            env=environment(),
            cwd=folder,
        )
    return [float(line) for line in output.split()]


def median_s(program: str, words: str, repeats: int) -> float:
    """On this machine's own cores. The first run warms the instance up, and is left out."""
    return statistics.median(
        times_s([program, "start"], [program, *words.split()], repeats + 1)[1:]
    )


def compare_rate(flux: str | None, jobs: int, repeats: int) -> None:
    words = f"submit --quiet --cc=1-{jobs} --wait true"
    ours = jobs / median_s(FLUXRES, words, repeats)
    print(f"`true` jobs a second: fluxres {ours:.0f}", end="", flush=True)
    if flux:
        theirs = jobs / median_s(flux, words, repeats)
        print(f", flux-core {theirs:.0f}: ratio {ours / theirs:.1f} (goal: 2 or more)", end="")
    print()


def compare_nesting(flux: str | None, repeats: int) -> None:
    words = "alloc -n1 true"
    ours = median_s(FLUXRES, words, repeats)
    print(f"nested start and end: fluxres {ours:.2f} s", end="", flush=True)
    if flux:
        theirs = median_s(flux, words, repeats)
        print(f", flux-core {theirs:.2f} s: ratio {ours / theirs:.2f} (goal: 0.33 or less)", end="")
    print()


def time_wide_batch() -> None:
    """These are the instance's first jobs, so the scheduler's start counts too."""
    start = [FLUXRES, "start", "--conf", 'resource.config=[{hosts="n0", cores="0-499"}]']
    (wall_s,) = times_s(start, [FLUXRES, "submit", "--cc=1-500", "--wait", "sleep", "10"], 1)
    print(f"500 jobs of `sleep 10` on 500 configured cores: {wall_s:.2f} s (goal: 12 or less)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=300, help="in each batch of `true` jobs")
    parser.add_argument("--repeats", type=int, default=3, help="runs, of which the median counts")
    args = parser.parse_args()
    if not (flux := shutil.which("flux")):
        print("flux is not on PATH: flux-core is skipped, so there are no ratios")
    compare_rate(flux, args.jobs, args.repeats)
    compare_nesting(flux, args.repeats)
    time_wide_batch()


if __name__ == "__main__":
    main()
