"""The jobs that run on some nodes, and what a drain, removal or window would do to them."""

import errno
import time
from typing import TypedDict

from fluxres.cli.output import Column, print_table
from fluxres.client import Client
from fluxres.model.duration import format_duration
from fluxres.model.errors import brief, count_of
from fluxres.model.idset import IdSet
from fluxres.model.timestamp import format_time
from fluxres.wire.message import Json

_COLUMNS = (Column("JOBID", 6, right=True), "NAME", "NODELIST", "OUTLOOK")


class Job(TypedDict):
    """The keys of a running job that these commands read."""

    id: int
    name: str
    nodelist: str
    expiration: float | None
    stopped: bool  # Added by `jobs_on`.


def jobs_on(client: Client, ranks: str, stop: float | None) -> list[Job]:
    """The jobs on these ranks. A job is marked `stopped` if it may still run at the time `stop`."""
    wanted = IdSet.parse(ranks)
    try:
        rows = [row for page in client.stream("job-manager.list") for row in page["jobs"]]
    except OSError as error:
        if error.errno != errno.ENOSYS:
            raise
        if fault := client.rpc("resource.status", {"drains": False}).get("allocated_error"):
            raise OSError(errno.EAGAIN, fault) from None
        return []  # No job has ever run in this instance.
    return [
        row | {"stopped": stop is not None and not 0 < (row["expiration"] or 0) <= stop}
        for row in rows
        if not wanted.isdisjoint(IdSet.parse(row["ranks"]))
    ]


def time_left(job: Job) -> str:
    if not job["expiration"]:
        return "no time limit"
    return f"at most {format_duration(int(max(job['expiration'] - time.time(), 0)))} left"


def show_impact(
    client: Client, action: str, nodes: Json, stop: float | None, *, is_quiet: bool
) -> Json:
    """Print the jobs on the `nodes` of a dry run's response, and return it with them added.

    `stop` is the time at which the action would end the jobs that still run.
    """
    jobs = jobs_on(client, nodes["ranks"], stop)
    if not is_quiet:
        counts = count_of(len(IdSet.parse(nodes["ranks"])), "node"), count_of(len(jobs), "job")
        print(f"{action} {nodes['nodelist']}: {', '.join(counts)}")
        when = f"at {format_time(stop)}" if stop and stop > time.time() else "now"
        rows = (
            [job["id"], brief(job["name"], 24), brief(job["nodelist"], 24), time_left(job) + fate]
            for job in jobs
            for fate in [f"; would be ended {when}" if job["stopped"] else ""]
        )
        print_table(_COLUMNS, rows, header=bool(jobs))
    return nodes | {"jobs": jobs}
