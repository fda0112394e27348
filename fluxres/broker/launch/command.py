"""The command that an instance was started for, and what its end means for the jobs inside."""

import contextlib
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fluxres.client import Client
from fluxres.client.jobs.connection import JobClient
from fluxres.model.errors import count_of

PASSED_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)  # They reach the command, and end nothing.

_PATIENCE_S = 2.0  # For a broker that may be stuck. The instance must end all the same.


class Command(NamedTuple):
    words: Sequence[str]  # Empty if the instance runs until it is shut down.
    environment: Mapping[str, str] | None = None  # None for the one that this process was given.
    is_in_job: bool = False  # Whether the instance is a batch job's, and so has a shell above it.
    waits_for_jobs: bool = False  # Whether the instance goes on until its jobs have ended too.


def has_had_jobs(statedir: str) -> bool:
    """The job manager makes its store before the first job. To ask it would load it."""
    return os.path.exists(os.path.join(statedir, "jobs.sqlite"))


def count_jobs(uri: str) -> tuple[int, int]:
    """How many are queued, and how many run and were not told to end."""
    with contextlib.suppress(OSError), Client(uri) as client:
        state = client.rpc("job-manager.queue-status", timeout_s=_PATIENCE_S)
        running = 0
        if state["running"]:
            pages = client.stream("job-manager.list", {"states": ["running"]})
            while page := pages.next(_PATIENCE_S):
                running += sum(not row["reason"].startswith("ending") for row in page["jobs"])
        return state["queued"], running
    return 0, 0


def tell_of_cut_jobs(uri: str, *, keeps_queue: bool) -> None:
    queued, running = count_jobs(uri)
    if cut := running + (0 if keeps_queue else queued):
        with contextlib.suppress(OSError):
            print(
                f"fluxres: the instance ends with its command, and so ends {count_of(cut, 'job')}: "
                "to wait for jobs, use 'submit --wait', or run 'fluxres queue drain' last",
                file=sys.stderr,
            )


def wait_for_jobs(uri: str) -> int:
    with contextlib.suppress(OSError), JobClient(uri, restart_s=0) as client:
        client.insist("job-manager.drain")
    return 0


def signal_jobs(uri: str, number: int) -> None:
    with contextlib.suppress(OSError), Client(uri) as client:
        request = {"userid": 2**32 - 1, "signum": number}  # That id stands for any user.
        client.rpc("job-manager.killall", request, timeout_s=_PATIENCE_S)
