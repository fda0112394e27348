"""Sets of small non-negative integers, and their RFC 22 text form."""

import re
from collections.abc import Iterable, Iterator
from operator import attrgetter

from pyroaring import AbstractBitMap, BitMap

from fluxres.model.errors import InputError, ambiguous, quote

MAX_ID = 2**24 - 1

_MANY_SETS = 100  # For more sets than this, one union of all is quicker than one for each.
_RANGE = re.compile(r"(0|[1-9][0-9]{0,7})(?:-(0|[1-9][0-9]{0,7}))?")
_TYPED_GAP = re.compile(r"\s*,\s*|\s+")


class IdSet:
    """An immutable, hashable set of ids. It is kept as ranges, so a long range costs little."""

    __slots__ = ("_bits", "_text")

    def __init__(self, ids: Iterable[int] = ()) -> None:
        self._bits: AbstractBitMap = BitMap(ids)
        self._text: str | None = None

    @classmethod
    def _wrap(cls, bits: AbstractBitMap) -> "IdSet":
        ids = cls.__new__(cls)
        ids._bits, ids._text = bits, None
        return ids

    @classmethod
    def _trimmed(cls, bits: AbstractBitMap) -> "IdSet":
        """Wrap a difference, which would otherwise keep all the memory of its large operands."""
        bits.shrink_to_fit()
        return cls._wrap(bits)

    @classmethod
    def from_ranges(cls, ranges: Iterable[tuple[int, int]]) -> "IdSet":
        """The ids of inclusive (first, last) pairs."""
        bits = BitMap()
        for first, last in ranges:
            bits.add_range(first, last + 1)
        return cls._wrap(bits)

    @classmethod
    def below(cls, stop: int) -> "IdSet":
        """The ids from 0 up to, but not including, `stop`."""
        return cls.from_ranges([(0, stop - 1)])

    @classmethod
    def union_of(cls, sets: Iterable["IdSet"]) -> "IdSet":
        bits, parts = BitMap(), [ids._bits for ids in sets]
        if len(parts) > _MANY_SETS:
            bits = bits.union(*parts)
            bits.run_optimize()
        else:
            for part in parts:
                bits |= part
        return cls._wrap(bits)

    @classmethod
    def parse(cls, text: str, *, strict: bool = True) -> "IdSet":
        """Read RFC 22. Without `strict`, also take what people type: any order, repeats, spaces."""
        body = text if strict else text.strip()
        if body.startswith("[") and body.endswith("]"):
            body = body[1:-1] if strict else body[1:-1].strip()
        if not body:
            return EMPTY
        bits, previous = BitMap(), -1
        for place, item in enumerate(body.split(",") if strict else _TYPED_GAP.split(body), 1):
            match = _RANGE.fullmatch(item)
            first, last = (int(match[1]), int(match[2] or match[1])) if match else (-1, -1)
            if not previous < first <= last <= MAX_ID:
                fault = _fault(item, previous)
                raise InputError(f"bad idset {quote(text)}: item {place}, {quote(item)}, {fault}")
            bits.add_range(first, last + 1)
            previous = last if strict else -1
        return cls._wrap(bits)

    def ranges(self) -> Iterator[tuple[int, int]]:
        """Inclusive (first, last) pairs, in order."""
        bits = self._bits
        if not bits:
            return iter(())
        if bits.max() - bits.min() + 1 == len(bits):
            return iter([(bits.min(), bits.max())])
        return zip(bits - bits.shift(1), bits - bits.shift(-1), strict=True)

    @property
    def first(self) -> int:
        return self._bits.min()

    @property
    def last(self) -> int:
        return self._bits.max()

    def head(self, count: int) -> "IdSet":
        """The `count` smallest ids."""
        return self if count >= len(self) else self & IdSet.below(self._bits[count])

    def positions(self, subset: "IdSet") -> "IdSet":
        """Where the ids of `subset` stand among this set's ids, counted from 0."""
        if not self or self.last == len(self) - 1:
            return subset & self
        rank = self._bits.rank
        return IdSet.from_ranges((rank(a) - 1, rank(b) - 1) for a, b in (subset & self).ranges())

    def at(self, positions: "IdSet") -> "IdSet":
        """The ids that stand at `positions`: the inverse of `positions()`."""
        if not self or self.last == len(self) - 1:
            return positions & self
        bits = self._bits
        return self & IdSet.from_ranges((bits[a], bits[b]) for a, b in positions.ranges())

    def labelled(self, name: str) -> str:
        """Flux's short form for ids of one type: core3, or core[0-7]."""
        return f"{name}{self}" if len(self) == 1 else f"{name}[{self}]"

    def isdisjoint(self, other: "IdSet") -> bool:
        return not self._bits.intersect(other._bits)

    def meets(self, others: Iterable["IdSet"]) -> Iterator[bool]:
        """Whether this shares an id with each of `others`. The loop runs in C."""
        return map(self._bits.intersect, map(attrgetter("_bits"), others))

    def __or__(self, other: "IdSet") -> "IdSet":
        return IdSet._wrap(self._bits | other._bits)

    def __and__(self, other: "IdSet") -> "IdSet":
        return IdSet._wrap(self._bits & other._bits)

    def __sub__(self, other: "IdSet") -> "IdSet":
        """Subtracting the empty set gives the same object, which keeps its cached text."""
        return IdSet._trimmed(self._bits - other._bits) if other._bits else self

    def __xor__(self, other: "IdSet") -> "IdSet":
        return IdSet._trimmed(self._bits ^ other._bits)

    def __le__(self, other: "IdSet") -> bool:
        return self._bits <= other._bits

    def __contains__(self, id_: int) -> bool:
        return 0 <= id_ <= MAX_ID and id_ in self._bits

    def __iter__(self) -> Iterator[int]:
        return iter(self._bits)

    def __len__(self) -> int:
        return len(self._bits)

    def __bool__(self) -> bool:
        return bool(self._bits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IdSet) and self._bits == other._bits

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        if self._text is None:
            self._text = ",".join([str(a) if a == b else f"{a}-{b}" for a, b in self.ranges()])
        return self._text

    def __repr__(self) -> str:
        return f"IdSet.parse('{self}')"


EMPTY = IdSet()


def parse_device_ids(text: str) -> IdSet:
    """Read the ids of cores or GPUs, as a person types them. A lone number may be a count."""
    ids = IdSet.parse(text, strict=False)
    if text.strip().isdigit() and (count := ids.first):
        counted = f'"{IdSet.below(count)}"'
        raise ambiguous(text, {counted: f"a count of {count}", f'"[{count}]"': "that one id"})
    return ids


def _fault(item: str, previous: int) -> str:
    """Say what is wrong with one item of an idset."""
    if not re.fullmatch(r"[0-9]+(-[0-9]+)?", item):
        return "is neither an id such as 3 nor a range such as 0-7"
    ends = item.split("-")
    for digits in ends:
        if len(digits) > 1 and digits[0] == "0":
            return "has a leading zero: leave it out"
        if len(digits) > len(str(MAX_ID)) or int(digits) > MAX_ID:
            return f"is past the largest id, {MAX_ID}"
    if int(ends[0]) > int(ends[-1]):
        return f"runs backwards: write {ends[-1]}-{ends[0]}"
    return f"must come after {previous}: sort the ids and drop repeats"
