"""A range of tcp ports, as a site writes it."""

from fluxres._regex import lazy_regex
from fluxres.model.errors import InputError, quote

_RANGE = lazy_regex(r"\s*([0-9]{1,5})\s*[-:]\s*([0-9]{1,5})\s*")


def parse_ports(text: str) -> tuple[int, int]:
    """The first port and the last."""
    if (match := _RANGE.fullmatch(text)) and 0 < int(match[1]) <= int(match[2]) < 2**16:
        return int(match[1]), int(match[2])
    raise InputError(f"{quote(text)} is no range of ports within 1-65535: write one as 8100-8299")
