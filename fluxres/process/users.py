"""The users of this machine."""

import functools
import pwd

from fluxres.model.errors import InputError, quote


def userid_of(name: str) -> int:
    """Takes a user's name or number."""
    try:
        return pwd.getpwnam(name := name.strip()).pw_uid
    except (KeyError, ValueError):
        if name.isascii() and name.isdigit() and len(name) <= 10:
            return int(name)
        raise InputError(f"no user {quote(name)}: give a login name, or a user id") from None


@functools.cache
def user_name(userid: int) -> str:
    try:
        return pwd.getpwuid(userid).pw_name
    except (KeyError, OverflowError):
        return str(userid)
