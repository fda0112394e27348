"""Finds the child instance of a batch job or an allocation, by the URI that it notes on its job."""

import contextlib
import os
import socket
from collections.abc import Iterator

from fluxres.client import Client
from fluxres.model.errors import InputError
from fluxres.model.jobid import parse_job_id


def uri_in(job: dict[str, dict[str, dict[str, str]]]) -> str:
    """From a job's attributes. It is local if the child's rank 0 is on this machine."""
    return _nearest(job.get("annotations", {}).get("user", {}).get("uri", ""))


def _nearest(uri: str) -> str:
    host, slash, path = uri.removeprefix("ssh://").partition("/")
    is_here = host == socket.gethostname() or os.environ.get("FLUX_URI_RESOLVE_LOCAL")
    return f"local://{slash}{path}" if uri.startswith("ssh://") and is_here else uri


@contextlib.contextmanager
def connect_to(uri: str) -> Iterator[Client]:
    from fluxres.cli.tunnel import local_uri

    with local_uri(_nearest(uri)) as local, Client(local) as client:
        yield client


@contextlib.contextmanager
def child_uri(path: str) -> Iterator[str]:
    """A local URI for ID, or for ID/ID and so on further down. It holds within the `with`."""
    from fluxres.cli.tunnel import local_uri

    ids, uri = [parse_job_id(word) for word in path.removeprefix("jobid:").split("/")], None
    with contextlib.ExitStack() as tunnels:
        for job_id in ids:
            with Client(uri) as client:
                uri = tunnels.enter_context(local_uri(_uri_of_job(client, job_id)))
        assert uri
        yield uri


def _uri_of_job(client: Client, job_id: int) -> str:
    """Waits for an instance that has its nodes, and is still starting."""
    details = client.rpc("job-manager.lookup", {"id": job_id})
    if (state := details["row"]["state"]) != "running":
        raise InputError(f"job {job_id} is {state}: only a job that runs has an instance")
    from fluxres.model.jobspec import decode_jobspec

    query = {"id": job_id, "attrs": ["annotations"]}
    will_have_one = details["mode"] == "held" or decode_jobspec(details["jobspec"]).is_instance
    with client.stream("job-manager.eventlog", {"id": job_id, "follow": True}) as changes:
        for _ in changes:
            if uri := uri_in(client.rpc("job-list.list-id", query)["job"]):
                return uri
            if not will_have_one:
                break
    raise InputError(f"job {job_id} has no instance: only those of 'batch' and 'alloc' have one")
