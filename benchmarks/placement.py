"""Placements a second of each shipped scheduler, in the harness, on a full and large cluster.

Run as `python -m benchmarks.placement`. The cluster is filled first. Then jobs end, and as many
are submitted as have started, so the queue keeps its length. The harness's checks are timed too.
"""

import argparse
import random
import time
from typing import Any

from fluxres.model import Hostlist, IdSet
from fluxres.model.graph import Graph
from fluxres.model.graph.values import Placement, Vertex
from fluxres.sched.harness import Harness, cluster
from fluxres.sched.loader import SHIPPED, load
from fluxres.sched.main import collect_rarely

TARGET_PER_S = 2000
NODES_PER_RACK = 32
MIX: list[tuple[int, dict[str, Any]]] = [
    (25, {"memory": "10M"}),
    (10, {"memory": "15G"}),
    (15, {"cores": 8, "memory": "16G"}),
    (10, {"cores": 12, "gpus": 1, "memory": "64G"}),
    (15, {"slots": 48, "memory": "2G"}),
    (5, {"slots": 200}),
    (12, {"nodes": 1, "exclusive": True}),
    (5, {"nodes": 4, "slots": 16, "cores": 12, "gpus": 1}),
    (2, {"nodes": 16, "exclusive": True}),
    (1, {"nodes": 64, "exclusive": True}),
]
LIMITS_S = {"none": [0], "all": [120, 300, 600], "mixed": [0, 120, 300, 600]}


def racks(nnodes: int) -> Graph:
    def rack(first: int) -> tuple[Placement, IdSet]:
        node = Vertex("node", 0, "", "", (("containment", f"/cluster/rack{first}/"),))
        return Placement(node, None, ()), IdSet(range(first, min(first + NODES_PER_RACK, nnodes)))

    placements = tuple(map(rack, range(0, nnodes, NODES_PER_RACK)))
    return Graph(hosts=Hostlist.parse(f"n[0-{nnodes - 1}]"), placements=placements)


def measure(name: str, limits: str, nnodes: int, queued: int, placements: int) -> float:
    """Placements for each second of processor time."""
    resources = cluster(nnodes, cores=96, gpus=4, memory="512G", sockets=2)
    harness, rng = Harness(load(name), resources, racks(nnodes)), random.Random(1)
    weights, demands = zip(*MIX, strict=True)

    def step() -> None:
        for demand in rng.choices(demands, weights, k=queued - len(harness.queued)):
            harness.submit(rng.randint(1, 120), duration_s=rng.choice(LIMITS_S[limits]), **demand)
        harness.advance(1)

    step()
    filled, began = len(harness.starts), time.process_time()
    while len(harness.starts) < filled + placements:
        step()
    return (len(harness.starts) - filled) / (time.process_time() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=16_384)
    parser.add_argument("--queued", type=int, default=100_000)
    parser.add_argument("--placements", type=int, default=20_000)
    parser.add_argument("--sched", nargs="+", default=SHIPPED)
    parser.add_argument("--limits", nargs="+", choices=LIMITS_S, default=list(LIMITS_S))
    options = parser.parse_args()
    collect_rarely()  # As the scheduler process does.
    print(f"{options.nodes} nodes, {options.queued} jobs queued; target {TARGET_PER_S} a second")
    for name in options.sched:
        for limits in options.limits:
            rate = measure(name, limits, options.nodes, options.queued, options.placements)
            print(f"{name:10} time limits: {limits:6} {rate:7.0f} placements a second", flush=True)


if __name__ == "__main__":
    main()
