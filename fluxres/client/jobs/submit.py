"""Hands a jobspec to the instance. Every submission passes through here."""

from fluxres.client.blocking import Client
from fluxres.client.jobs import options as read
from fluxres.client.jobs.options import Options
from fluxres.wire.message import Json


def submit_jobspec(client: Client, jobspec: Json, options: Options, **more: object) -> range:
    """The ids of the new jobs. `more` has further keys of `job-manager.submit`."""
    request = {"jobspec": jobspec, "urgency": options.read("urgency", read.urgency, 16)} | more
    reply = client.rpc("job-manager.submit", request)
    return range(reply["id"], reply["id"] + reply["count"])
