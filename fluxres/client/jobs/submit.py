"""Hands a jobspec to the instance. Every submission passes through here."""

import os

from fluxres.client.blocking import Client
from fluxres.client.jobs import options as read
from fluxres.client.jobs.options import Options
from fluxres.wire.errors import facts_of
from fluxres.wire.message import Json


def submission_keys(options: Options) -> Json:
    """The options that stand beside the jobspec."""
    return {
        "urgency": options.read("urgency", read.urgency, 16),
        "flags": options.read("flags", read.submit_flags, 0),
    }


def submit_jobspec(client: Client, jobspec: Json, options: Options, **more: object) -> range:
    """The ids of the new jobs. `more` has further keys of `job-manager.submit`."""
    if "constraints" in (system := jobspec.get("attributes", {}).get("system", {})):
        from fluxres.client.jobs.racks import resolve_groups

        system["constraints"] = resolve_groups(client, system["constraints"])
    if more.get("keep") and not more.get("stdin"):  # Such a job's tasks would wait for input.
        shell = jobspec["attributes"]["system"].setdefault("shell", {}).setdefault("options", {})
        shell.setdefault("input", {"stdin": {"type": "file", "path": os.devnull}})
    request = {"jobspec": jobspec} | submission_keys(options) | more
    reply = signing_if_asked(client, "job-manager.submit", request, jobspec)
    return range(reply["id"], reply["id"] + reply["count"])


def signing_if_asked(client: Client, topic: str, request: Json, jobspec: Json) -> Json:
    """Only a guest's request must be signed, and only where the instance does not run as root."""
    try:
        return client.rpc(topic, request)
    except PermissionError as error:
        if not facts_of(error).get("needs_signature"):
            raise
    from fluxres.imp.signatures import sign
    from fluxres.model.signature import SignedJobs, pack_jobs

    signed = sign(pack_jobs(SignedJobs(jobspec, request.get("cc", ""), request.get("items"))))
    emptied: Json = {"jobspec": {}, "items": None} if "jobspec" in request else {}
    return client.rpc(topic, request | emptied | {"signed": signed})
