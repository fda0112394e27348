"""Who asked for a drain or a maintenance window."""

import os
from collections.abc import Mapping
from typing import Any

from fluxres.process.users import user_name


def sudo_user() -> dict[str, str]:
    """The `by` key of a request. Under sudo all admins have one user id, so the name is sent."""
    return {"by": name} if (name := os.environ.get("SUDO_USER")) else {}


def user_of(entry: Mapping[str, Any]) -> str:
    """The user that a drain, window, job or event context names. Empty if it names nobody."""
    return str(entry.get("by") or (user_name(entry["userid"]) if "userid" in entry else ""))
