"""Reads --from-stdin: a saved response of `resource.status` or `resource.sched-status`."""

import json
from typing import IO

from fluxres.model.document import Field
from fluxres.model.errors import InputError, brief
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r, encode_r
from fluxres.wire.message import Json

_MAX_CHARS = 64 * 2**20


def read_json(file: IO[str], origin: str) -> Json:
    try:
        if len(text := file.read(_MAX_CHARS + 1)) > _MAX_CHARS:
            raise InputError(f"it has more than {_MAX_CHARS} characters")
        return Field(json.loads(text.removeprefix("\ufeff") or "{}")).expect(dict)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: give one JSON object: {brief(error)}") from None


def from_status(document: Json) -> Json:
    """Check a saved `resource.status` response, and fill in the keys that it lacks."""
    root = Field(document)
    status: Json = {"R": _r_with_hosts(root, "R"), "drain": {}}
    for key in ("online", "offline", "exclude", "torpid", "stopped", "pending", "unknown"):
        status[key] = str(root.get(key, "").idset())
    for ranks, drain in root.get("drain", {}).members():
        status["drain"][str(Field(ranks, "drain").idset())] = {
            "timestamp": drain.get("timestamp").number(),
            "reason": drain.get("reason", "").text(),
        }
    return status | {"allocated": _r_with_hosts(root, "allocated")}


def from_sched_status(document: Json) -> Json:
    """Turn a saved `resource.sched-status` response into one of `resource.status`."""
    root = Field(document)
    hosts = root.get("all").get("execution").get("nodelist", None)
    every, down = _r_with_hosts(root, "all"), _r_with_hosts(root, "down")
    return {
        "R": every,
        "up": str(decode_r(every).ranks - decode_r(down).ranks),
        "allocated": _r_with_hosts(root, "allocated"),
        "nameless": hosts.value is None,
    }


def _r_with_hosts(root: Field, key: str) -> Json:
    """The R under `key`. R without a nodelist gets placeholder host names."""
    if (r := root.get(key, None)).value is None:
        return encode_r(ResourceSet())
    execution = r.get("execution")
    ranks = IdSet.union_of(entry.get("rank").idset() for entry in execution.get("R_lite").items())
    placeholders = {"nodelist": [f"rank[{ranks}]"] if ranks else []}
    return r.expect(dict) | {"execution": placeholders | execution.expect(dict)}
