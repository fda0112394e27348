"""What guests get of the responses that have drains' reasons."""

import json

from fluxres.broker.module import Request
from fluxres.model.reasons import GUARDED_SOURCES, public_reason
from fluxres.wire import typed
from fluxres.wire.message import Json, json_payload


def readable(sender: Request, response: typed.Struct | bytes) -> bytes:
    """The response as its sender may read it.

    Every response has a drain's `reason` in one object with its `source`, at whatever depth.
    """
    payload = response if isinstance(response, bytes) else typed.encode(response)
    if not sender.is_owner and any(f'"{name}"'.encode() in payload for name in GUARDED_SOURCES):
        return json_payload(json.loads(payload.rstrip(b"\0"), object_hook=_public)) or b""
    return payload


def _public(entry: Json) -> Json:
    if isinstance(source := entry.get("source"), str) and "reason" in entry:
        entry["reason"] = public_reason(source, entry["reason"])
    return entry
