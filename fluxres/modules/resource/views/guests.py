"""What guests get of the responses that have drains' reasons, or a health check's output."""

import json

from fluxres.broker.module import Request
from fluxres.model.reasons import STAND_INS, public_reason
from fluxres.wire.message import ROLE_OWNER, Json, json_payload

_CHECK_KEYS = ("period", "timeout", "cap", "last")


def is_guest(request: Request) -> bool:
    return not request.message.rolemask & ROLE_OWNER


def readable(request: Request, response: Json | bytes) -> bytes:
    """The response as its sender may read it.

    Every response has a drain's `reason` in one object with its `source`, at whatever depth.
    """
    payload = response if isinstance(response, bytes) else json_payload(response) or b""
    if is_guest(request) and any(f'"{source}"'.encode() in payload for source in STAND_INS):
        return json_payload(json.loads(payload.rstrip(b"\0"), object_hook=_public)) or b""
    return payload


def _public(entry: Json) -> Json:
    if isinstance(source := entry.get("source"), str) and "reason" in entry:
        entry["reason"] = public_reason(source, entry["reason"])
    return entry


def readable_health(request: Request, status: Json) -> Json:
    """A guest is told which nodes fail the check, and not its command or its output."""
    if not is_guest(request):
        return status
    check = status["check"] and {key: status["check"][key] for key in _CHECK_KEYS}
    return status | {"check": check, "faults": []}
