"""The time of `fluxres resource import`, for a seeded log of drains and undrains on 16,384 nodes.

Run as `python -m benchmarks.importing`. flux-core has no such command to compare with.
"""

import json
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator

from benchmarks.common import FLUXRES, environment

NODES, EVENTS, GOAL_S = 16384, 100_000, 5.0


def log_lines() -> Iterator[str]:
    """Two in three events drain one node, so most nodes are drained at the end."""
    rng, drained = random.Random(1), list[int]()
    for number in range(EVENTS):
        lifts = bool(drained) and rng.random() < 1 / 3
        rank = drained.pop(rng.randrange(len(drained))) if lifts else rng.randrange(NODES)
        drained += [] if lifts else [rank]
        context = {"idset": str(rank), "nodelist": f"fake{rank}", "reason": f"fault {number % 200}"}
        name = "undrain" if lifts else "drain"
        yield json.dumps({"timestamp": 1.7e9 + number, "name": name, "context": context}) + "\n"


def main() -> None:
    command = [FLUXRES, "start", "--conf", f"fake-resources.nnodes={NODES}"]
    pipe, env = subprocess.PIPE, environment()
    with (
        tempfile.NamedTemporaryFile("w") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as start,
    ):
        assert start.stdout
        env["FLUXRES_URI"] = start.stdout.readline().partition("=")[2]
        log.writelines(log_lines())
        log.flush()
        began = time.perf_counter()
        said = subprocess.run(
            [FLUXRES, "resource", "import", "--json", log.name], env=env, stdout=pipe
        )
        took_s = time.perf_counter() - began
        start.terminate()
    print(
        f"{json.loads(said.stdout)['events']} events imported in {took_s:.2f} s (goal: {GOAL_S:g})"
    )


if __name__ == "__main__":
    main()
