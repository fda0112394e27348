"""The signed form of a job request, which Flux calls J (RFC 39): HEADER.PAYLOAD.SIGNATURE."""

import base64
import json
from typing import Any, NamedTuple

from fluxres.model.document import Field
from fluxres.model.errors import InputError

_MAX_HEADER_CHARS = 1024


class Signed(NamedTuple):
    """What a signed text claims. Nothing here has been verified."""

    userid: int
    mechanism: str
    payload: bytes
    covered: str  # HEADER.PAYLOAD
    signature: str


def cover(payload: bytes, userid: int, mechanism: str) -> str:
    """The part that a signature covers. The header is in RFC 38's encoding."""
    header = f"version\0i1\0userid\0i{userid}\0mechanism\0s{mechanism}\0".encode()
    return f"{base64.b64encode(header).decode()}.{base64.b64encode(payload).decode()}"


def unwrap(text: str) -> Signed:
    try:
        header, payload, signature = text.split(".")
        if len(header) > _MAX_HEADER_CHARS:
            raise ValueError("the header is too long")
        words = base64.b64decode(header, validate=True).decode().split("\0")[:-1]
        fields = dict(zip(words[::2], words[1::2], strict=True))
        userid, mechanism = fields["userid"], fields["mechanism"]
        if fields["version"] != "i1" or userid[:1] != "i" or mechanism[:1] != "s":
            raise ValueError("the header has a wrong value")
        data = base64.b64decode(payload, validate=True)
        return Signed(int(userid[1:]), mechanism[1:], data, f"{header}.{payload}", signature)
    except (ValueError, KeyError):
        raise InputError("the signed request is not in RFC 39's form, version 1") from None


def _take_cc(jobspec: dict[str, Any]) -> str:
    """Flux's --cc is a variable of a signed jobspec. This removes it, and returns it or ""."""
    try:
        environment = jobspec["attributes"]["system"]["environment"]
        if str(int(environment["FLUX_JOB_CC"]) % 2**31) == environment["FLUX_JOB_CC"]:
            return str(environment.pop("FLUX_JOB_CC"))
    except (LookupError, TypeError, ValueError, OverflowError):
        pass
    return ""


class SignedJobs(NamedTuple):
    jobspec: dict[str, Any]
    cc: str
    items: list[str] | None


def pack_jobs(jobs: SignedJobs) -> bytes:
    """The payload that our commands sign: a jobspec, with its copies under a key of our own."""
    return json.dumps(jobs.jobspec | {"copies": {"cc": jobs.cc, "items": jobs.items}}).encode()


def unpack_jobs(payload: bytes) -> SignedJobs:
    """Reads our payloads and Flux's."""
    try:
        jobspec = Field(json.loads(payload)).expect(dict)
    except (ValueError, RecursionError):
        raise InputError("the jobspec is not a JSON object") from None
    if "copies" not in jobspec:
        return SignedJobs(jobspec, _take_cc(jobspec), None)
    copies = Field(jobspec.pop("copies"), "copies")
    items = copies.get("items", None)
    texts = None if items.value is None else [item.text() for item in items.items()]
    return SignedJobs(jobspec, copies.get("cc", "").text(), texts)
