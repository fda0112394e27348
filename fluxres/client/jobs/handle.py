"""Jobs as Python objects: submit one, wait for it, cancel it, and read its output."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from fluxres.client.blocking import Client
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.follow import Chunk, follow
from fluxres.client.jobs.jobspec import build_jobspec
from fluxres.client.jobs.options import options_from
from fluxres.client.jobs.submit import submit_jobspec
from fluxres.model.errors import InputError, quote
from fluxres.model.jobid import parse_job_id
from fluxres.wire.message import Json

Command = Sequence[str | os.PathLike[str]]


def words_of(command: Command) -> list[str]:
    if isinstance(command, str):
        raise InputError(f"the command {quote(command)} is one string: give a list of its words")
    return [os.fspath(word) for word in command]


def submit(client: Client, command: Command, **options: Any) -> "Job":
    """Queue a job. The options are named as the long flags of `fluxres submit` are.

    The job outlives this process. Output that has no file is kept on the job's first node.
    """
    chosen = options_from(options)
    jobspec = build_jobspec(words_of(command), chosen)
    return Job(client, submit_jobspec(client, jobspec, chosen, keep=True).start)


class Job:
    """A job of the client's instance. Each call that waits has a connection of its own."""

    def __init__(self, client: Client, job_id: int | str) -> None:
        self._client, self.id = client, parse_job_id(str(job_id))

    def __repr__(self) -> str:
        return f"Job({self.id})"

    def row(self) -> Json:
        """The job as it is now: an object of `fluxres jobs --json`."""
        row: Json = self._client.rpc("job-manager.lookup", {"id": self.id})["row"]
        return row

    def wait(self, timeout_s: float | None = None) -> Json:
        """The job's last row. After a TimeoutError the job goes on."""
        with JobClient(self._client.uri) as client:
            return next(client.ended([self.id], timeout_s))

    def cancel(self, reason: str = "") -> bool:
        """Returns False if the job had ended already."""
        request = {"ids": [self.id], "note": reason, "if_active": True}
        return bool(self._client.rpc("job-manager.cancel", request)["count"])

    def follow(self) -> Iterator[Chunk]:
        """The job's output from its start, piece by piece as it comes, until the job ends."""
        with JobClient(self._client.uri) as client:
            for item in follow(client, self.id, files=True):
                if isinstance(item, Chunk):
                    yield item

    def output(self, stream: int = 1) -> bytes:
        """All of stdout, or with 2 of stderr, once the job has ended."""
        return b"".join(chunk.data for chunk in self.follow() if chunk.stream == stream)
