"""Regular expressions that cost nothing at import. Compiling one takes up to a millisecond."""

import re
from typing import cast


def lazy_regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """`re.compile`, put off until one of the pattern's methods is first used."""
    return cast(re.Pattern[str], _LazyPattern(pattern, flags))


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> object:
        member = getattr(re.compile(*self._source), name)
        setattr(self, name, member)  # Later uses find it without this call.
        return member
