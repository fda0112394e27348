"""Restarts, kills, a full disk and rolls, again and again, under plain, MPI and batch jobs.

Run as root, with the tests' packages: `python -m benchmarks.operations`. It is the long form of
tests/cluster/scenario.py, and exits with 1 if a job failed, ran twice or lost any output.
"""

import argparse
import contextlib
import resource
import sys
import time

from tests.cluster import scenario


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.operations", description=__doc__)
    add = parser.add_argument
    add("--size", type=int, default=7, help="how many brokers, at least 4 (default: 7)")
    add("--rounds", type=int, default=10, help="default: 10")
    add("--away", type=float, default=5.0, help="seconds that each fault lasts (default: 5)")
    args, began = parser.parse_args(), time.monotonic()
    if args.size < 4 or args.rounds < 1:
        parser.error("give a --size of 4 or more, and at least one round")
    if lack := scenario.lacking():
        parser.error(lack)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # Each command keeps two open.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def tell(text: str) -> None:
        print(f"{time.monotonic() - began:6.1f} s  {text}", file=sys.stderr, flush=True)

    with contextlib.redirect_stdout(None):  # The tests' helpers print each command that ends.
        counts, faults = scenario.operate(args.size, args.rounds, args.away, tell)
    kinds = ", ".join(f"{counts[kind]} {kind}" for kind in scenario.KINDS)
    print(*faults, f"{counts.total()} jobs ({kinds}); {len(faults)} harmed", sep="\n")
    return int(bool(faults))


sys.exit(main())
