"""Host files, as MPI launchers and batch systems write them."""

import re

from fluxres._regex import lazy_regex
from fluxres.model.errors import InputError, ambiguous, quote

_COMMENT = lazy_regex(r"#[^\r\n]*")
# Open MPI's `slots=4`, and Hydra's `binding=user:0,1`. They follow a host on its line.
_SETTING = lazy_regex(r"(?<=\S)[ \t]++[\w-]++[ \t]*+=[ \t]*+\S++")
# Hydra's `n1:4`, and Slurm's `n1*4`. An IPv6 address has more than one colon.
_HOST_WITH_COUNT = lazy_regex(r"(?<![^\s,])([^\s,:*]++)[:*][0-9]++(?![^\s,])")
_HOST_AND_NUMBER = lazy_regex(r"^[ \t]*+([A-Za-z][^\s,\[]*+)[ \t]++([0-9]++)(?!\S)", re.MULTILINE)
_NO_HOST = lazy_regex("[=*/@]")
# A spreadsheet's separators and quotes. RFC 29 allows them in a name, so one word may have them.
_NO_HOST_IN_FILE = lazy_regex(r"""[=*/@;"'|]""")


def hosts_in(text: str) -> str:
    """The host list in a host file's text: its names, without comments and slot counts."""
    # `"$(cat FILE)"` keeps the file's byte order mark.
    names = _COMMENT.sub("", text.removeprefix("\ufeff"))
    names = _HOST_WITH_COUNT.sub(r"\1", _SETTING.sub("", names))
    if match := _HOST_AND_NUMBER.search(names):
        host, number = match.groups()
        readings = {f"{host}:{number}": "a number of slots", f"{host},{number}": "two hosts"}
        raise ambiguous(match[0].strip(), readings)
    if match := (_NO_HOST if is_one_word(text) else _NO_HOST_IN_FILE).search(names):
        line = names[names.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0].strip()
        raise InputError(
            f"{quote(line)} has {match[0]!a}, which no host name has: "
            "write only host names, with commas, spaces or line ends between them"
        )
    return names


def is_one_word(text: str) -> bool:
    return text.split(maxsplit=1) == [text]
