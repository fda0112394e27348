"""Time and peak memory to write and read the JGF of a large cluster, and of a tenth of it.

Run as `python -m benchmarks.jgf`. Each step has a process of its own, so its peak is its own.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fluxres.model import Hostlist, IdSet, ResourceSet, Shape
from fluxres.model.graph import jgf_pieces, read_jgf, write_jgf
from fluxres.model.nodes import Nodes

Step = Callable[[int, Path], str]


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    note: str


def cluster(nnodes: int) -> ResourceSet:
    nodes = Nodes.numbered(Hostlist.parse(f"node[0-{nnodes - 1}]"))
    return ResourceSet(nodes, {Shape(IdSet.below(96), IdSet.below(4)): nodes.ranks})


def write(nnodes: int, path: Path) -> str:
    with path.open("w") as file:
        file.writelines(write_jgf(cluster(nnodes)))
    return f"{path.stat().st_size / 1e6:.0f} MB of JGF"


def read(nnodes: int, path: Path) -> str:
    with path.open("rb") as file:
        resources, _ = read_jgf(file)
    assert resources == cluster(nnodes), "the set changed on the way"
    return ""


def pieces(nnodes: int, _: Path) -> str:
    resources, times = cluster(nnodes), [time.process_time()]
    times.extend(time.process_time() for _ in jgf_pieces(resources, None, resources.ranks))
    longest_s = max(map(float.__sub__, times[1:], times))
    return f"{len(times) - 1} pieces, at most {longest_s * 1e3:.0f} ms each"


def measure(step: Step, nnodes: int, path: Path) -> Cost:
    wall, cpu = time.perf_counter(), time.process_time()
    note = step(nnodes, path)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return Cost(time.perf_counter() - wall, time.process_time() - cpu, peak_mb, note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=16384, help="of 96 cores and 4 GPUs each")
    nnodes = parser.parse_args().nodes
    sizes = (max(nnodes // 10, 1), nnodes)
    context = multiprocessing.get_context("fork")
    print("step     nodes   wall s    CPU s  peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for step in (write, read, pieces):
            costs = []
            for size in sizes:
                with context.Pool(1) as pool:
                    cost = pool.apply(measure, (step, size, Path(folder, f"{size}.json")))
                costs.append(cost)
                figures = f"{cost.wall_s:8.2f} {cost.cpu_s:8.2f} {cost.peak_mb:8.0f}"
                print(f"{step.__name__:6} {size:7} {figures}  {cost.note}".rstrip(), flush=True)
            small, large = costs
            print(
                f"{'':6} ten times the nodes: {large.cpu_s / small.cpu_s:.1f} times the CPU, "
                f"{large.peak_mb / small.peak_mb:.1f} times the memory"
            )


if __name__ == "__main__":
    main()
