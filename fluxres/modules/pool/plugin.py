"""Runs one function of a provider's plugin as a command: `python -m ... FILE ACTION`."""

import os
import runpy
import sys
import traceback
from typing import NamedTuple

GONE = 10  # The status with which a command says that the service does not know the claim.


class Lease(NamedTuple):
    pool: str
    claim: str
    item: str


def _main(path: str, action: str) -> int:
    result = os.dup(1)
    os.dup2(2, 1)  # What the plugin prints is not the item.
    sys.path.append(os.path.dirname(path))
    lease = Lease(*(os.environ[f"FLUXRES_{name.upper()}"] for name in Lease._fields))
    try:
        function = runpy.run_path(path).get(action)
        answer = function(lease) if function else None
        if hasattr(answer, "__await__"):
            raise TypeError(f"{action} would never run: make it a plain function, with no async")
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        print(f"\n{':'.join(map(str, [path, *lines[-1:]]))}: {cause}", flush=True)
        return 1
    if action == "acquire" and answer is not None and answer is not False:
        os.write(result, str(answer).encode(errors="replace"))
    return GONE if answer is False and action != "acquire" else 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
