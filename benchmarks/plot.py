"""Draws cost against size into docs/performance.svg. It needs the `bench` extra."""

from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import simulate, startup
from benchmarks.common import Row

PATH = Path(__file__).parent.parent / "docs" / "performance.svg"

_BROKERS = (1, 4, 16, 64)
_NODES = (1024, 4096, 16_384, 163_840, 1_000_000)
_PANELS: list[tuple[str, str, tuple[int, ...], Callable[[int], list[float]]]] = [
    ("start, resource info, stop (s)", "brokers", _BROKERS, startup.times_s),
    ("resource status (s)", "nodes", _NODES, lambda n: simulate.costs(n).query_s["status"]),
    ("one drain RPC (ms)", "nodes", _NODES, lambda n: simulate.costs(n).drain_ms),
    ("RSS of rank 0 (MB)", "nodes", _NODES, lambda n: simulate.costs(n).rss_mb),
]


def rows() -> Iterator[Row]:
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise SystemExit("the plot needs matplotlib: run pip install -e '.[bench]'") from None

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fluxres", "font.size": 9})
    figure = Figure(figsize=(7.5, 5), layout="constrained")
    for axes, (title, unit, sizes, cost) in zip(figure.subplots(2, 2).flat, _PANELS, strict=True):
        for place, name in enumerate(["fluxres", "flux-core"]):
            if points := {size: cost(size)[place] for size in sizes if place < len(cost(size))}:
                axes.loglog(list(points), list(points.values()), marker="os"[place], label=name)
        axes.set(title=title, xlabel=unit)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.yaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(PATH, metadata={"Date": None, "Creator": None})
    yield Row(f"docs/{PATH.name} was written", "kB", PATH.stat().st_size / 1e3)
