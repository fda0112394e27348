"""Job constraints (RFC 31), and the query syntax in which people type them (RFC 35)."""

import re
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from fluxres._regex import lazy_regex
from fluxres.model.document import Field
from fluxres.model.errors import InputError, quote

# Most jobs have no constraint, so the commands that submit them start without these.
if TYPE_CHECKING:
    from fluxres.model.idset import IdSet
    from fluxres.model.resources import ResourceSet

MAX_DEPTH = 32
MAX_TERMS = 1024

_TOKEN = lazy_regex(r"\s*(&&?|\|\|?|[()]|-|(?:[^\s&|()'\"]|'[^']*'|\"[^\"]*\")+)")
_AND, _OR = ("and", "&", "&&"), ("or", "|", "||")
_OPERATORS = {
    "": "properties",
    "properties": "properties",
    **dict.fromkeys(("host", "hosts", "hostlist"), "hostlist"),
    **dict.fromkeys(("rank", "ranks"), "ranks"),
}


class Constraint(NamedTuple):
    """An operator of RFC 31 with its operands. The default allows every rank.

    For and, or and not, `values` holds Constraints. For the other operators it holds property
    names, Hostlists or IdSets. A Constraint is hashable, so schedulers can cache by it.
    """

    operator: str = "and"
    values: tuple[Any, ...] = ()

    def ranks_in(self, resources: "ResourceSet") -> "IdSet":
        """The ranks of `resources` that satisfy this constraint."""
        from fluxres.model.idset import EMPTY, IdSet

        every = resources.ranks
        match self.operator:
            case "properties":
                for name in self.values:
                    holders = resources.properties.get(name.removeprefix("^"), EMPTY)
                    every = every - holders if name.startswith("^") else every & holders
                return every
            case "hostlist":
                return every.at(IdSet.union_of(map(resources.hosts.find_in_any_case, self.values)))
            case "ranks":
                return IdSet.union_of(self.values) & every
        parts = [part.ranks_in(resources) for part in self.values]
        if self.operator == "or":
            return IdSet.union_of(parts or [every])
        all_of = reduce(IdSet.__and__, parts, every)
        return every - all_of if self.operator == "not" else all_of

    def to_json(self) -> dict[str, Any]:
        return {
            self.operator: [
                v.to_json() if isinstance(v, Constraint) else str(v) for v in self.values
            ]
        }


def decode_constraint(field: Field) -> Constraint:
    terms = 0

    def decode(field: Field, depth: int) -> Constraint:
        if depth > MAX_DEPTH:
            raise InputError(f"the constraint nests deeper than the limit of {MAX_DEPTH}")
        parts = []
        for name, values in field.members():
            if name not in ("and", "or", "not", *_OPERATORS.values()):
                values.fail("unknown operator: use properties, hostlist, ranks, and, or, or not")
            parts.append(Constraint(name, tuple(value(name, i, depth) for i in values.items())))
        return parts[0] if len(parts) == 1 else Constraint("and", tuple(parts))

    def value(operator: str, item: Field, depth: int) -> object:
        from fluxres.model.hostlist import Hostlist
        from fluxres.model.rformat import check_property

        nonlocal terms
        if (terms := terms + 1) > MAX_TERMS:
            raise InputError(f"the constraint has more than the limit of {MAX_TERMS} terms")
        if operator == "ranks":
            return item.idset(strict=False)
        if operator == "hostlist":
            return Hostlist.parse(item.text())
        if operator == "properties":
            check_property(item.text().removeprefix("^"))
            return item.text()
        return decode(item, depth + 1)

    return decode(field, 0)


def parse_query(text: str) -> Constraint:
    """Read a query such as `fast -host:n3` or `(a|b) and not rank:0`. A bare word is a property."""
    tokens, at = [], 0
    while match := _TOKEN.match(text, at):
        tokens.append(match[1])
        at = match.end()
    try:
        if text[at:].strip():
            raise InputError("a quote is never closed")
        query = _QueryParser(tokens)
        document = query.alternatives(0)
        if query.peek():
            raise InputError(f"{quote(query.peek())} was not expected")
        return decode_constraint(Field(document))
    except InputError as error:
        raise InputError(
            f"bad constraint {quote(text)}: {error}. Write one such as 'fast and not host:n3'"
        ) from None


class _QueryParser:
    """A recursive descent parser, which turns the tokens of a query into RFC 31 JSON."""

    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens[::-1]

    def peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _accept(self, *words: str) -> bool:
        return self.peek().lower() in words and bool(self._tokens.pop())

    def alternatives(self, depth: int) -> dict[str, Any]:
        parts = [self._conjunction(depth)]
        while self._accept(*_OR):
            parts.append(self._conjunction(depth))
        return {"or": parts} if parts[1:] else parts[0]

    def _conjunction(self, depth: int) -> dict[str, Any]:
        parts = [self._term(depth)]
        while self._accept(*_AND) or self.peek().lower() not in ("", ")", *_OR):
            parts.append(self._term(depth))
        return {"and": parts} if parts[1:] else parts[0]

    def _term(self, depth: int) -> dict[str, Any]:
        if depth > MAX_DEPTH:
            raise InputError(f"it nests deeper than the limit of {MAX_DEPTH}")
        if self._tokens[-2:] == ["(", "-"]:
            raise InputError("'-' negates one term, so a '(' takes 'not'")
        if self._accept("not", "-"):
            return {"not": [self._term(depth + 1)]}
        if self._accept("("):
            inner = self.alternatives(depth + 1)
            if not self._accept(")"):
                raise InputError("a '(' is never closed")
            return inner
        if self.peek().lower() in ("", ")", *_AND, *_OR):
            raise InputError("a term is missing")
        word = self._tokens.pop()
        name, _, operand = word.partition(":") if re.match(r"\w+:", word) else ("", "", word)
        if name.lower() not in _OPERATORS:
            raise InputError(f"no operator {quote(name)}: there are properties, host and rank")
        operator, operand = _OPERATORS[name.lower()], re.sub("['\"]", "", operand)
        names = [part for part in operand.split(",") if part]
        return {operator: names if operator == "properties" else [operand]}
