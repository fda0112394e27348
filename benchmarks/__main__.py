"""Runs every benchmark, each in a process of its own. docs/performance.md has the figures."""

import subprocess
import sys

for name in ("startup", "simulate", "jgf", "jobs", "placement", "streams", "importing"):
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
