"""Gives fluxres and flux-core the same work, and prints each figure beside its goal.

docs/performance.md has the method. Without a NAME, the whole table is run, and the plot drawn.
"""

import argparse
import subprocess
import sys

from benchmarks import batch, brokers, flux_tools, mpi, ping, plot, simulate, startup, stdin
from benchmarks.common import FLUX, Row

TABLE = {
    "startup": startup.rows,
    "simulate": simulate.rows,
    "growth": simulate.growth,
    "million": simulate.million,
    "ping": ping.rows,
    "idle": brokers.idle,
    "brokers": brokers.rows,
    "flux-tools": flux_tools.rows,
    "mpi": mpi.rows,
    "stdin": stdin.rows,
    "batch": batch.rows,
    "plot": plot.rows,
}
# These print their own figures.
OTHERS = (
    "jgf",
    "config",
    "jobs",
    "backlog",
    "placement",
    "replay",
    "usage",
    "streams",
    "importing",
    "history",
)


def _amount(value: float | None, unit: str = "") -> str:
    return "" if value is None else f"{float(f'{value:.3g}'):g} {unit}".strip()


def _print_line(work: str, *cells: str) -> None:
    print(f"| {work:56} |", *(f"{cell:>9} |" for cell in cells), flush=True)


def _print_row(row: Row) -> None:
    ratio = row.theirs and row.theirs / row.ours
    goal, met = "", None
    if row.most:
        goal, met = f"≤ {_amount(row.most, row.unit)}", row.ours <= row.most
    elif row.times and ratio:
        goal, met = f"ratio ≥ {row.times}", ratio >= row.times
    figures = _amount(row.ours, row.unit), _amount(row.theirs, row.unit), _amount(ratio)
    _print_line(row.work, *figures, goal, {None: "", True: "met", False: "MISSED"}[met])


def main() -> None:
    known = [*TABLE, *OTHERS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(known)}, or all")
    names = parser.parse_args().names or list(TABLE)
    if unknown := set(names) - {*known, "all"}:
        parser.error(f"no benchmark {min(unknown)!r}: use {', '.join(known)}, or all")
    names = known if "all" in names else names
    if not FLUX:
        print("flux is not on PATH: flux-core is skipped, so there are no ratios")
    if in_table := [name for name in names if name in TABLE]:
        _print_line("work", "fluxres", "flux-core", "ratio", "goal", "")
        _print_line(*["---"] * 6)
    for name in in_table:
        for row in TABLE[name]():
            _print_row(row)
    for name in filter(OTHERS.__contains__, names):
        print(f"\n== {name}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)


main()
