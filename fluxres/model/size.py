"""Sizes in bytes, as people write them."""

from fluxres._regex import lazy_regex
from fluxres.model.errors import InputError, ambiguous, quote

_PREFIXES = "KMGTP"
_SIZE = lazy_regex(r"([0-9]{1,19})(?:\.([0-9]{1,19}))?\s*(?:([KMGTP])(?:I?B)?|B)?")
_MAX_BYTES = 2**63 - 1
# Slurm counts memory in megabytes, and /proc/meminfo in kilobytes. From this number on, those
# would be 16 TiB or more, so a number without a unit can only be bytes.
_SURELY_BYTES = 2**34


def parse_size(text: str) -> int:
    """K, M, G, T and P are powers of 1024, with or without B or iB, in any letter case."""
    body = text.strip().upper()
    if match := _SIZE.fullmatch(body):
        whole, fraction, prefix = match[1], match[2] or "", match[3]
        unit: int = 1024 ** (_PREFIXES.index(prefix) + 1) if prefix else 1
        size: int = int(whole + fraction) * unit // 10 ** len(fraction)
        if body[-1].isdigit() and 0 < size < _SURELY_BYTES:
            other = {f"{body}G": "gigabytes"} if size < 4096 else {f"{body}B": "bytes"}
            raise ambiguous(text, {f"{body}M": "megabytes, as in Slurm"} | other)
        if 0 < size <= _MAX_BYTES:
            return size
    raise InputError(
        f"bad size {quote(text)}: write a number above 0 and one of K, M, G, T or P, such as 32G"
    )


def format_size(size_bytes: int) -> str:
    """Write a size for people, with at most five digits."""
    power = min(max(size_bytes.bit_length() - 1, 0) // 10, len(_PREFIXES))
    return f"{size_bytes / 1024**power:.5g}{_PREFIXES[power - 1]}" if power else f"{size_bytes}B"
