"""Ordered lists of host names, with repeats."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from fluxres.model.errors import InputError, quote
from fluxres.model.hosttext import MAX_TOTAL_PARTS, Run, measure, read_runs, run_of, write_runs
from fluxres.model.idset import IdSet


class Hostlist:
    """An immutable list of host names. It is kept as ranges, so a long range costs little."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        if isinstance(names, str):
            raise InputError(f"{quote(names)} is text, not a list of names: use Hostlist.parse")
        self._set_runs(map(run_of, names))

    def _set_runs(self, runs: Iterable[Run]) -> None:
        joined: list[Run] = []
        for run in runs:
            if joined and (tail := joined[-1]).last + 1 == run.first and tail[:2] == run[:2]:
                joined[-1] = Run(run.prefix, run.width, tail.first, run.last)
            else:
                joined.append(run)
        self._runs = joined
        self._offsets = [0, *accumulate([last - first + 1 for _, _, first, last in joined])]

    @classmethod
    def _of(cls, runs: Iterable[Run]) -> "Hostlist":
        hosts = cls.__new__(cls)
        hosts._set_runs(runs)
        return hosts

    @classmethod
    def parse(cls, text: str) -> "Hostlist":
        """Read RFC 29. Spaces and line ends separate names as commas do."""
        return cls.parse_all([text])[0]

    @classmethod
    def parse_all(cls, texts: Sequence[str]) -> list["Hostlist"]:
        """Read several lists, and limit their total size as well as each one's."""
        parts = 0
        for text in texts:
            if (parts := parts + measure(text).parts) > MAX_TOTAL_PARTS:
                raise InputError(
                    f"the host lists have over {MAX_TOTAL_PARTS} names and ranges together, "
                    "which is the limit: list each host fewer times"
                )
        return [cls._of(read_runs(text)) for text in texts]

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

    def _slices(self, spans: Iterable[tuple[int, int]]) -> Iterator[Run]:
        """The runs at each inclusive (first, last) pair of positions."""
        offsets = self._offsets
        for start, end in spans:
            at = start
            while at <= end:
                index = bisect_right(offsets, at) - 1
                prefix, width, first, _ = self._runs[index]
                shift, following = first - offsets[index], offsets[index + 1]
                yield Run(prefix, width, at + shift, min(end, following - 1) + shift)
                at = following

    def find(self, names: "Hostlist") -> IdSet:
        """Every position that holds one of `names`."""
        return IdSet.from_ranges(
            span for run in names.unique()._runs for span in self._positions(run)
        )

    def _positions(self, wanted: Run) -> Iterator[tuple[int, int]]:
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
        """The runs of each prefix and width, sorted, for a binary search.

        An entry is (first, last, position, the highest `last` so far).
        """
        index: dict[tuple[str, int], list[tuple[int, int, int, int]]] = {}
        for run, offset in sorted(zip(self._runs, self._offsets, strict=False)):
            entries = index.setdefault((run.prefix, run.width), [])
            reach = max(run.last, entries[-1][3]) if entries else run.last
            entries.append((run.first, run.last, offset, reach))
        return index

    def without(self, names: "Hostlist") -> "Hostlist":
        """Leave out every occurrence of `names`."""
        return self.select(IdSet.below(len(self)) - self.find(names))

    def minus(self, names: "Hostlist") -> "Hostlist":
        """Leave out one occurrence for each time that a name stands in `names`, from the front."""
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
        """Sort by prefix and then by number, and keep the repeats."""
        if len(unique := self.unique()) == len(self):
            return unique
        return Hostlist._of(sorted(map(run_of, self)))

    def sorted_by(self, key: Callable[[str], Any]) -> "Hostlist":
        """Sort by `key`, which must rise with a name's last number.

        Ranges that do not interleave are moved whole.
        """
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
        """The names that have a domain, such as n1.example.org."""
        return Hostlist._of(run for run in self._runs if "." in run.prefix)

    def check_spelling(self) -> None:
        """Refuse two names that differ only in letter case, since they mean one machine."""
        if self._lower == self or len(self._lower.unique()) == len(self.unique()):
            return
        seen: dict[str, str] = {}
        for name in self:
            if (first := seen.setdefault(name.lower(), name)) != name:
                raise InputError(f"{first} and {name} differ only in case: write them alike")

    def unique(self) -> "Hostlist":
        """Each name once, sorted by prefix and then by number."""
        merged: list[Run] = []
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
        return any(self._positions(run_of(name)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hostlist) and self._runs == other._runs

    def __hash__(self) -> int:
        return hash(str(self))

    @cached_property
    def _text(self) -> str:
        return write_runs(self._runs)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Hostlist.parse({self._text!r})"
