"""CPU time to load a config in which every node has an entry of its own.

Run as `python -m benchmarks.config`.
"""

import argparse
import tempfile
import time
from pathlib import Path

from fluxres.config.site import load_site

# How entry number i differs from the others, apart from its host.
KINDS = {
    "hosts": lambda i: 'cores = "0-95"\ngpus = "0-3"\nmemory = "512G"',
    "memory": lambda i: f'cores = "0-95"\ngpus = "0-3"\nmemory = "{500_000 + i}M"',
    "cores": lambda i: f'cores = "{i % 128}-{128 + i // 128}"\nproperties = ["rack{i // 32}"]',
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=16384)
    nnodes = parser.parse_args().nodes
    print("they differ in   CPU s")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "site.toml")
        for kind, keys in KINDS.items():
            entries = (f'[[resource.config]]\nhosts = "n{i}"\n{keys(i)}\n' for i in range(nnodes))
            path.write_text("".join(entries))
            began = time.process_time()
            load_site(str(path))
            print(f"{kind:14} {time.process_time() - began:7.2f}", flush=True)


if __name__ == "__main__":
    main()
