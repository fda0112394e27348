"""A saved response of `resource.status` or `resource.sched-status`, in place of an instance's."""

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
    root = Field(document)
    status: Json = {"R": _named(root, "R"), "drain": {}}
    for key in ("online", "offline", "exclude", "torpid", "stopped", "pending", "unknown"):
        status[key] = str(root.get(key, "").idset())
    for ranks, drain in root.get("drain", {}).members():
        status["drain"][str(Field(ranks, "drain").idset())] = {
            "timestamp": drain.get("timestamp").number(),
            "reason": drain.get("reason", "").text(),
        }
    return status | {"allocated": _named(root, "allocated")}


def from_sched_status(document: Json) -> Json:
    root = Field(document)
    hosts = root.get("all").get("execution").get("nodelist", None)
    every, down = _named(root, "all"), _named(root, "down")
    return {
        "R": every,
        "up": str(decode_r(every).ranks - decode_r(down).ranks),
        "allocated": _named(root, "allocated"),
        "nameless": hosts.value is None,
    }


def _named(root: Field, key: str) -> Json:
    """Old documents of R have no host names, and get stand-ins."""
    if (r := root.get(key, None)).value is None:
        return encode_r(ResourceSet())
    execution = r.get("execution")
    ranks = IdSet.union_of(entry.get("rank").idset() for entry in execution.get("R_lite").items())
    stand_ins = {"nodelist": [f"rank[{ranks}]"] if ranks else []}
    return r.expect(dict) | {"execution": stand_ins | execution.expect(dict)}
