"""Ordered lists of host names, with repeats, and their RFC 29 text form."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from fluxres.model.errors import InputError, quote
from fluxres.model.idset import IdSet

MAX_HOSTS = 2**21
MAX_PARTS = 2**17  # Names and ranges in a text. Unlike hosts, each costs time and memory.
MAX_TOTAL_PARTS = 2**19  # In texts that are read together.
MAX_NAME_CHARS = 255

# What Flux's reader takes: it refuses more ranges in a bracket, or more hosts in a range,
# and reads numbers into an unsigned long.
_FLUX_MAX_RANGES = 10240
_FLUX_MAX_RANGE_HOSTS = 2**20
_FLUX_MAX_DIGITS = 18
_MAX_BRACKET_RUNS = _FLUX_MAX_RANGES - MAX_HOSTS // _FLUX_MAX_RANGE_HOSTS

_NAME_CHARS = r"[!-+\--Z\\^-~]*"  # Printable ASCII but for space, comma and brackets.
_EXPRESSION = re.compile(rf"({_NAME_CHARS})(?:\[([^][]*)\]({_NAME_CHARS}))?")
_RANGE = re.compile(r"\s*([0-9]+)(?:\s*-\s*([0-9]+))?\s*")
_GAP = re.compile(r"[\s,]*")
_DIGITS = "0123456789"


class _Run(NamedTuple):
    """Names that end in consecutive numbers of exactly `width` digits; none if `width` is 0.

    A name has only one such form, however it was bracketed, so runs can be compared.
    """

    prefix: str
    width: int
    first: int
    last: int

    def digits(self, number: int) -> str:
        return str(number).zfill(self.width) if self.width else ""

    def name(self, number: int) -> str:
        return self.prefix + self.digits(number)


class Hostlist:
    """An immutable list of host names. Its cost follows its ranges, not its length."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        if isinstance(names, str):
            raise InputError(f"{quote(names)} is text, not a list of names: use Hostlist.parse")
        self._set_runs(map(_run_of, names))

    def _set_runs(self, runs: Iterable[_Run]) -> None:
        joined: list[_Run] = []
        for run in runs:
            if joined and (tail := joined[-1]).last + 1 == run.first and tail[:2] == run[:2]:
                joined[-1] = _Run(run.prefix, run.width, tail.first, run.last)
            else:
                joined.append(run)
        self._runs = joined
        self._offsets = [0, *accumulate([last - first + 1 for _, _, first, last in joined])]

    @classmethod
    def _of(cls, runs: Iterable[_Run]) -> "Hostlist":
        hosts = cls.__new__(cls)
        hosts._set_runs(runs)
        return hosts

    @classmethod
    def parse(cls, text: str) -> "Hostlist":
        """Read RFC 29. Spaces and line ends separate names as commas do."""
        return cls.parse_all([text])[0]

    @classmethod
    def parse_all(cls, texts: Sequence[str]) -> list["Hostlist"]:
        parts = 0
        for text in texts:
            if (parts := parts + measure(text).parts) > MAX_TOTAL_PARTS:
                raise InputError(
                    f"the host lists have over {MAX_TOTAL_PARTS} names and ranges together, "
                    "which is the limit: list each host fewer times"
                )
        return [cls._of(run for piece in _scan(t) for run in _runs_of(*piece)) for t in texts]

    @classmethod
    def join(cls, lists: Iterable["Hostlist"]) -> "Hostlist":
        return cls._of(run for hosts in lists for run in hosts._runs)

    def select(self, positions: IdSet) -> "Hostlist":
        """The names at `positions`, counted from 0."""
        if positions and positions.last >= len(self):
            raise IndexError(f"position {positions.last} is past the last of {len(self)} hosts")
        if len(positions) == len(self):
            return self
        return Hostlist._of(self._slices(positions.ranges()))

    def _slices(self, spans: Iterable[tuple[int, int]]) -> Iterator[_Run]:
        """The runs at each inclusive (first, last) pair of positions."""
        offsets = self._offsets
        for start, end in spans:
            at = start
            while at <= end:
                index = bisect_right(offsets, at) - 1
                prefix, width, first, _ = self._runs[index]
                shift, following = first - offsets[index], offsets[index + 1]
                yield _Run(prefix, width, at + shift, min(end, following - 1) + shift)
                at = following

    def find(self, names: "Hostlist") -> IdSet:
        """Every position that holds one of `names`."""
        return IdSet.from_ranges(
            span for run in names.unique()._runs for span in self._positions(run)
        )

    def _positions(self, wanted: _Run) -> Iterator[tuple[int, int]]:
        entries = self._index.get((wanted.prefix, wanted.width), [])
        index = bisect_right(entries, wanted.last, key=lambda entry: entry[0]) - 1
        while index >= 0 and entries[index][3] >= wanted.first:
            first, last, offset, _ = entries[index]
            if last >= wanted.first:
                shift = offset - first
                yield max(first, wanted.first) + shift, min(last, wanted.last) + shift
            index -= 1

    @cached_property
    def _index(self) -> dict[tuple[str, int], list[tuple[int, int, int, int]]]:
        """For each kind of name: (first, last, position, the highest `last` so far), sorted."""
        index: dict[tuple[str, int], list[tuple[int, int, int, int]]] = {}
        for run, offset in sorted(zip(self._runs, self._offsets, strict=False)):
            entries = index.setdefault((run.prefix, run.width), [])
            reach = max(run.last, entries[-1][3]) if entries else run.last
            entries.append((run.first, run.last, offset, reach))
        return index

    def without(self, names: "Hostlist") -> "Hostlist":
        return self.select(IdSet.below(len(self)) - self.find(names))

    def minus(self, names: "Hostlist") -> "Hostlist":
        """Like `without`, but a name takes only as many places as it has in `names`: the first."""
        if not self.has_repeats:
            return self.without(names)
        credit = Counter(names.select(names.find(self)))
        dropped = []
        for position in self.find(names):
            if credit[name := self[position]]:
                credit[name] -= 1
                dropped.append(position)
        return self.select(IdSet.below(len(self)) - IdSet(dropped))

    @cached_property
    def has_repeats(self) -> bool:
        return len(self.unique()) < len(self)

    def sorted(self) -> "Hostlist":
        """Sorted as `unique` is, with the repeats kept."""
        if len(unique := self.unique()) == len(self):
            return unique
        return Hostlist._of(sorted(map(_run_of, self)))

    def sorted_by(self, key: Callable[[str], Any]) -> "Hostlist":
        """`key` must rise with a name's last number. Ranges that don't interleave move whole."""
        runs = sorted(self._runs, key=lambda run: key(run.name(run.first)))
        if all(key(a.name(a.last)) < key(b.name(b.first)) for a, b in pairwise(runs)):
            return Hostlist._of(runs)
        return Hostlist(sorted(self, key=key))

    @cached_property
    def _lower(self) -> "Hostlist":
        return Hostlist._of(run._replace(prefix=run.prefix.lower()) for run in self._runs)

    def find_in_any_case(self, names: "Hostlist") -> IdSet:
        return self._lower.find(names._lower)

    def with_domain(self) -> "Hostlist":
        return Hostlist._of(run for run in self._runs if "." in run.prefix)

    def check_spelling(self) -> None:
        """Two names that differ only in letter case are one machine, typed in two ways."""
        if self._lower == self or len(self._lower.unique()) == len(self.unique()):
            return
        seen: dict[str, str] = {}
        for name in self:
            if (first := seen.setdefault(name.lower(), name)) != name:
                raise InputError(f"{first} and {name} differ only in case: write them alike")

    def unique(self) -> "Hostlist":
        """Each name once, sorted by prefix and then by number."""
        merged: list[_Run] = []
        for run in sorted(self._runs):
            if merged and merged[-1][:2] == run[:2] and run.first <= merged[-1].last:
                merged[-1] = merged[-1]._replace(last=max(run.last, merged[-1].last))
            else:
                merged.append(run)
        return Hostlist._of(merged)

    def __len__(self) -> int:
        return self._offsets[-1]

    def __getitem__(self, position: int) -> str:
        if not 0 <= position < len(self):
            raise IndexError(f"no position {position} among {len(self)} hosts")
        run = next(self._slices([(position, position)]))
        return run.name(run.first)

    def __iter__(self) -> Iterator[str]:
        for run in self._runs:
            for number in range(run.first, run.last + 1):
                yield run.prefix + run.digits(number)

    def __contains__(self, name: str) -> bool:
        return any(self._positions(_run_of(name)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hostlist) and self._runs == other._runs

    def __hash__(self) -> int:
        return hash(str(self))

    @cached_property
    def _text(self) -> str:
        return ",".join(_format_bracket(*bracket) for bracket in _brackets(self._runs))

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Hostlist.parse({self._text!r})"


class Extent(NamedTuple):
    hosts: int
    parts: int


def measure(text: str) -> Extent:
    """Refuse a list that is wrong or too large, without building any of it."""
    try:
        return _measure(text)
    except InputError as error:
        raise InputError(f"bad host list {quote(text)}: {error}") from None


def _measure(text: str) -> Extent:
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
    return Extent(hosts, parts)


def _scan(text: str) -> Iterator[tuple[str, int, int, int, str]]:
    """Each range as written: (prefix, padding, first, last, suffix). Padding 0 is a bare name."""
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


def _run_of(name: str) -> _Run:
    prefix = name.rstrip(_DIGITS)
    number = int(name[len(prefix) :] or 0)
    return _Run(prefix, len(name) - len(prefix), number, number)


def _runs_of(prefix: str, padding: int, first: int, last: int, suffix: str) -> Iterator[_Run]:
    if not padding:
        yield _run_of(prefix)
    elif suffix:
        for number in range(first, last + 1):
            yield _run_of(f"{prefix}{number:0{padding}}{suffix}")
    else:
        while first <= last:
            digits = f"{first:0{padding}}"
            end = min(last, 10 ** len(digits) - 1)
            run = _run_of(prefix + digits)
            yield run._replace(last=run.first + end - first)
            first = end + 1


def _brackets(runs: list[_Run]) -> Iterator[tuple[list[_Run], int]]:
    """Group the runs that can share a bracket, with the padding that its first number sets."""
    bracket: list[_Run] = []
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
            yield from (([_Run(prefix, width, n, n)], width) for n in range(first, last + 1))
            continue
        if not bracket:
            padding = width if run.digits(first).startswith("0") else 1
        bracket.append(run)
    if bracket:
        yield bracket, padding


def _format_bracket(runs: list[_Run], padding: int) -> str:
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
