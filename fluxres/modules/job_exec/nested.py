"""A batch job's tasks are the brokers of a child instance, one on each node.

Our `batch` submits `fluxres nest`, and stock Flux's `batch` and `alloc` submit `flux broker`. Both
get the fluxres that this broker runs, whatever the job's PATH and PYTHONPATH say.
"""

import json
import os
import sys
from typing import Any

from fluxres.model.jobfiles import JobFile
from fluxres.model.jobspec import Jobspec

R_FILE = ".R.json"


def with_child_broker(spec: Jobspec, r: dict[str, Any]) -> Jobspec:
    """Each broker finds the allocation in the job's tmpdir, and so need not ask rank 0."""
    if not spec.is_instance:
        return spec
    paths = list(filter(os.path.isabs, sys.path))
    code = f"import sys; sys.path[:] = {paths!r}; import fluxres.__main__"
    words = [sys.executable, "-I", "-c", code, "nest", "--R", f"{{{{tmpdir}}}}/{R_FILE}"]
    return spec._replace(
        command=(*words, *spec.command[2:]),
        files=(*spec.files, JobFile(R_FILE, 0o600, json.dumps(r).encode())),
    )
