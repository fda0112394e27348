"""What the benchmarks share."""

import contextlib
import os
import sys
from pathlib import Path

FLUXRES = str(Path(sys.executable).with_name("fluxres"))


def environment() -> dict[str, str]:
    """This process's, less whatever names an instance."""
    return {name: value for name, value in os.environ.items() if not name.startswith("FLUX")}


def pss_mb(pid: int) -> float:
    with contextlib.suppress(OSError):  # A process may end while it is being counted.
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                return int(line.split()[1]) * 1024 / 1e6
    return 0.0
