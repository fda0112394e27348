"""Prints what a reload of the config or of the resource set changes."""

from fluxres.model.errors import inert
from fluxres.wire.message import Json

_JOB_IMPACTS = {
    "ended": "running jobs that fail",
    "shrunk": "running jobs that hold what is taken away",
    "stranded": "queued jobs that fail",
}


def print_changes(reply: Json, *, dry_run: bool, otherwise: str) -> None:
    """Print the changes in a reload's response, or the line `otherwise` if there are none."""
    lines = [f"keys: {', '.join(reply['keys'])}"] if reply.get("keys") else []
    lines += [f"{change}: {hosts}" for change, hosts in reply.get("hosts", {}).items()]
    impact = reply.get("impact", {})
    lines += [f"{label}: {impact[key]}" for key, label in _JOB_IMPACTS.items() if impact.get(key)]
    print(("would apply" if dry_run else "applied") if lines else otherwise)
    for line in lines:
        print(f"  {inert(line)}")
