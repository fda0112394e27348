"""Draws each scheduler's busy cores over time, and all their waits. It needs matplotlib."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from fluxres.model.errors import inert
from fluxres.sched.replay.run import Record

_BINS = 200
_UNITS_S = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_WAIT_TICKS_S = {"0": 0, "1 s": 1, "10 s": 10, "1 min": 60, "10 min": 600, "1 h": 3600}
_WAIT_TICKS_S |= {"6 h": 6 * 3600, "1 d": 86400, "7 d": 7 * 86400, "100 d": 100 * 86400}


def draw(results: Sequence[tuple[str, list[Record]]], cores: int) -> Figure:
    """Each scheduler has a row on the left, and a curve of its waits on the right."""
    figure = Figure(figsize=(13, max(4.0, 1.7 * len(results))), layout="constrained")
    grid = figure.add_gridspec(len(results), 2, width_ratios=(3, 2))
    every = [record for _, records in results for record in records]
    first = min((record.entry.job.t_submit for record in every), default=0.0)
    span_s = max((record.t_end for record in every), default=first) - first or 1.0
    unit, unit_s = next((u for u in _UNITS_S.items() if span_s >= 3 * u[1]), ("seconds", 1))
    edges, waits = np.linspace(first, first + span_s, _BINS + 1), figure.add_subplot(grid[:, 1])
    for row, (name, records) in enumerate(results):
        label, color = inert(name).replace("$", r"\$"), f"C{row % 10}"
        axes = figure.add_subplot(grid[row, 0])
        busy = 100 * _mean_busy_cores(records, edges) / cores
        axes.stairs(busy, (edges - first) / unit_s, fill=True, color=color)
        axes.set(xlim=(0, span_s / unit_s), ylim=(0, 100), ylabel="% of cores busy")
        axes.set_title(label, loc="left", fontsize="medium")
        ran = [record for record in records if record.result != "requeued"]
        if waited := sorted(record.t_start - record.entry.job.t_submit for record in ran):
            longer = 100 * np.arange(len(waited), 0, -1) / len(waited)
            waits.step(waited, longer, color=color, label=f" {label}")
    axes.set_xlabel(unit)
    waits.set_xscale("symlog", linthresh=1)
    most_s = max(waits.get_xlim()[1], 1)
    ticks = {text: seconds for text, seconds in _WAIT_TICKS_S.items() if seconds <= most_s}
    waits.set_xticks(list(ticks.values()), list(ticks))
    waits.set(
        xlim=(0, most_s), yscale="log", xlabel="wait", ylabel="% of jobs that waited this long"
    )
    waits.yaxis.set_major_formatter("{x:g}")
    waits.grid(alpha=0.3)
    if waits.lines:
        waits.legend(loc="lower left")
    return figure


def _mean_busy_cores(records: list[Record], edges: np.ndarray) -> np.ndarray:
    steps = [(r.t_start, r.cores) for r in records] + [(r.t_end, -r.cores) for r in records]
    times, changes = np.array(sorted([(edges[0], 0), *steps])).T
    core_seconds = np.cumsum([0, *(np.cumsum(changes)[:-1] * np.diff(times))])
    return np.asarray(np.diff(np.interp(edges, times, core_seconds)) / np.diff(edges))
