"""The text form of host lists (RFC 29). It is read into runs of names, and written from them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fluxres.model.errors import InputError, quote

MAX_HOSTS = 2**21
MAX_PARTS = 2**17  # Names and ranges in one text. Each costs time and memory.
MAX_TOTAL_PARTS = 2**19  # Names and ranges in all the texts that are read together.
MAX_NAME_CHARS = 255

# We write only what Flux can read. Flux limits the ranges in a bracket and the hosts in a range,
# and it reads numbers into an unsigned long.
_FLUX_MAX_RANGES = 10240
_FLUX_MAX_RANGE_HOSTS = 2**20
_FLUX_MAX_DIGITS = 18
_MAX_BRACKET_RUNS = _FLUX_MAX_RANGES - MAX_HOSTS // _FLUX_MAX_RANGE_HOSTS

_NAME_CHARS = r"[!-+\--Z\\^-~]*"  # Printable ASCII but for space, comma and brackets.
_EXPRESSION = re.compile(rf"({_NAME_CHARS})(?:\[([^][]*)\]({_NAME_CHARS}))?")
ONE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # The usual list of one needs no scan.
_RANGE = re.compile(r"\s*([0-9]+)(?:\s*-\s*([0-9]+))?\s*")
_GAP = re.compile(r"[\s,]*")
_DIGITS = "0123456789"


class Run(NamedTuple):
    """Names that share a prefix and end in consecutive numbers of exactly `width` digits.

    A name without a number has the width 0. A name has only one such form, however it was
    bracketed, so runs can be compared.
    """

    prefix: str
    width: int
    first: int
    last: int

    def digits(self, number: int) -> str:
        return str(number).zfill(self.width) if self.width else ""

    def name(self, number: int) -> str:
        return self.prefix + self.digits(number)


class Size(NamedTuple):
    hosts: int
    parts: int


def measure(text: str) -> Size:
    """Count a list without building it. A list that is malformed or too large is refused."""
    if ONE_NAME.fullmatch(text):
        return Size(1, 1)
    try:
        return _measure(text)
    except InputError as error:
        raise InputError(f"bad host list {quote(text)}: {error}") from None


def read_runs(text: str) -> Iterator[Run]:
    """Read a text that `measure` has accepted."""
    if ONE_NAME.fullmatch(text):
        return iter([run_of(text)])
    return (run for piece in _scan(text) for run in _runs_of(*piece))


def write_runs(runs: list[Run]) -> str:
    return ",".join(_format_bracket(*bracket) for bracket in _brackets(runs))


def _measure(text: str) -> Size:
    if len(text.replace(",", " ").split(maxsplit=MAX_PARTS)) > MAX_PARTS:
        raise InputError(f"it has more than {MAX_PARTS} names and ranges: fold names into ranges")
    hosts = parts = 0
    for prefix, padding, first, last, suffix in _scan(text):
        width = len(prefix) - len(prefix.rstrip(_DIGITS)) + max(padding, len(str(last)))
        hosts += last - first + 1
        parts += last - first + 1 if suffix or width > _FLUX_MAX_DIGITS else 1
    if hosts > MAX_HOSTS:
        raise InputError(f"it has {hosts} hosts, and the limit is {MAX_HOSTS}")
    if parts > MAX_PARTS:
        raise InputError(
            f"it has {parts} names and ranges, and the limit is {MAX_PARTS}: a range counts once "
            f"only if its names end in its numbers, of {_FLUX_MAX_DIGITS} digits at most"
        )
    return Size(hosts, parts)


def _scan(text: str) -> Iterator[tuple[str, int, int, int, str]]:
    """Yield each range as it is written: (prefix, padding, first, last, suffix).

    A name without a bracket has the padding 0.
    """
    at = _skip_gap(text, 0)
    while at < len(text):
        match = _EXPRESSION.match(text, at)
        assert match, "every part of the pattern is optional"
        prefix, numbers, suffix = match[1], match[2], match[3] or ""
        following = _skip_gap(text, match.end())
        if following == match.end() < len(text):
            raise InputError(_explain(text, match))
        pieces = [(0, 0, 0)] if numbers is None else _scan_bracket(numbers, match.start(2))
        for padding, first, last in pieces:
            if len(prefix) + max(padding, len(str(last or ""))) + len(suffix) > MAX_NAME_CHARS:
                raise InputError(
                    f"the name at character {at + 1} is longer than {MAX_NAME_CHARS} characters"
                )
            yield prefix, padding, first, last, suffix
        at = following


def _skip_gap(text: str, at: int) -> int:
    match = _GAP.match(text, at)
    return match.end() if match else at


def _explain(text: str, match: re.Match[str]) -> str:
    """Say what is wrong with the character that follows `match`."""
    found, place = text[match.end()], f"at character {match.end() + 1}"
    if found == "[" and match[2] is not None:
        return f"a second bracket {place}: a name takes one, so list the names in several parts"
    if found == "[":
        return f"the '[' {place} is never closed: add ']'"
    if found == "]":
        return f"the ']' {place} was never opened: add '[' or leave it out"
    return f"{found!a} {place} is not allowed: host names are printable ASCII"


def _scan_bracket(numbers: str, at: int) -> Iterator[tuple[int, int, int]]:
    bracket_padding = 0
    for item in numbers.split(","):
        place = f"{quote(item)} at character {at + 1}"
        match = _RANGE.fullmatch(item) if len(item) <= 2 * MAX_NAME_CHARS else None
        if not match:
            raise InputError(f"{place} is neither a number such as 3 nor a range such as 0-7")
        first, last = int(match[1]), int(match[2] or match[1])
        if first > last:
            raise InputError(f"{place} runs backwards: write {match[2]}-{match[1]}")
        padding = len(match[1]) if match[1][0] == "0" else 1
        bracket_padding = bracket_padding or padding  # RFC 29: the first number pads them all.
        yield max(padding, bracket_padding), first, last
        at += len(item) + 1


def run_of(name: str) -> Run:
    prefix = name.rstrip(_DIGITS)
    number = int(name[len(prefix) :] or 0)
    return Run(prefix, len(name) - len(prefix), number, number)


def _runs_of(prefix: str, padding: int, first: int, last: int, suffix: str) -> Iterator[Run]:
    if not padding:
        yield run_of(prefix)
    elif suffix:
        for number in range(first, last + 1):
            yield run_of(f"{prefix}{number:0{padding}}{suffix}")
    else:
        while first <= last:
            digits = f"{first:0{padding}}"
            end = min(last, 10 ** len(digits) - 1)
            run = run_of(prefix + digits)
            yield run._replace(last=run.first + end - first)
            first = end + 1


def _brackets(runs: list[Run]) -> Iterator[tuple[list[Run], int]]:
    """Group the runs that can share a bracket, with the padding that its first number sets."""
    bracket: list[Run] = []
    padding = 0
    for run in runs:
        prefix, width, first, last = run
        if bracket and not (
            prefix == bracket[0].prefix
            and bracket[0].width
            and len(str(first).zfill(padding)) == width <= _FLUX_MAX_DIGITS
            and len(bracket) < _MAX_BRACKET_RUNS
        ):
            yield bracket, padding
            bracket = []
        if width > _FLUX_MAX_DIGITS:
            yield from (([Run(prefix, width, n, n)], width) for n in range(first, last + 1))
            continue
        if not bracket:
            padding = width if run.digits(first).startswith("0") else 1
        bracket.append(run)
    if bracket:
        yield bracket, padding


def _format_bracket(runs: list[Run], padding: int) -> str:
    head = runs[0]
    if len(runs) == 1 and head.first == head.last:
        return head.name(head.first)
    spans: list[tuple[int, int]] = []
    for _, _, first, last in runs:
        start = spans.pop()[0] if spans and spans[-1][1] + 1 == first else first
        while last - start >= _FLUX_MAX_RANGE_HOSTS:
            spans.append((start, start + _FLUX_MAX_RANGE_HOSTS - 1))
            start += _FLUX_MAX_RANGE_HOSTS
        spans.append((start, last))
    items = [
        str(a).zfill(padding) if a == b else f"{str(a).zfill(padding)}-{str(b).zfill(padding)}"
        for a, b in spans
    ]
    return f"{head.prefix}[{','.join(items)}]"
