"""Who gave an order, as commands show it."""

import functools
import pwd

from fluxres.wire.message import Json


def person(entry: Json) -> str:
    """For a drain, a window or an event's context. Empty if it names nobody."""
    return str(entry.get("by") or (_name_of(entry["userid"]) if "userid" in entry else ""))


@functools.cache
def _name_of(userid: int) -> str:
    try:
        return pwd.getpwuid(userid).pw_name
    except (KeyError, OverflowError):
        return str(userid)
