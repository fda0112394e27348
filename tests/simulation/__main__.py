"""Run seeded schedules of faults against an instance in virtual time, or replay one."""

import argparse
import multiprocessing
import os
import sys
import time

from tests.simulation.schedule import run_schedule


def verdict(seed):
    violation = run_schedule(seed).violation
    return seed, violation and str(violation)


def replay(seed):
    outcome = run_schedule(seed)
    print(*outcome.trace, f"seed {seed}: {outcome.violation or 'passed'}", sep="\n")
    return outcome.violation is not None


def sweep(seeds, processes):
    began, failed = time.monotonic(), 0
    with multiprocessing.Pool(processes) as pool:
        for done, (seed, violation) in enumerate(pool.imap_unordered(verdict, seeds, 10), 1):
            if violation:
                failed += 1
                print(f"--seed {seed}: {violation}", flush=True)
            if done % 250 == 0 or done == len(seeds):
                took_s = time.monotonic() - began
                print(
                    f"{done} of {len(seeds)} schedules, {failed} failed, {took_s:.0f} s", flush=True
                )
    return failed > 0


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    add, cores = parser.add_argument, len(os.sched_getaffinity(0))
    add("--schedules", type=int, default=1000, metavar="N", help="how many (default: 1000)")
    add("--first", type=int, default=0, metavar="SEED", help="where they begin (default: 0)")
    add("--processes", type=int, default=cores, metavar="N", help="default: one for each core")
    add("--seed", type=int, metavar="SEED", help="replay this one, and print its trace")
    args = parser.parse_args()
    if args.schedules < 1 or args.processes < 1:
        parser.error("--schedules and --processes must be 1 or more")
    if args.seed is not None:
        return replay(args.seed)
    return sweep(range(args.first, args.first + args.schedules), args.processes)


if __name__ == "__main__":
    sys.exit(int(main()))
