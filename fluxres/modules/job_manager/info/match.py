"""RFC 43's constraints, which choose the jobs of a listing. No I/O."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import NamedTuple

from fluxres._regex import lazy_regex
from fluxres.model.document import Field
from fluxres.model.errors import InputError, quote
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.modules.job_manager.info.attrs import RESULT_BITS, times_of
from fluxres.modules.job_manager.job import Job, State

MAX_TERMS = 256  # Operators, and also the values of each.

_STATE_BITS = {state.name.lower(): state.bit for state in State}
_STATE_BITS |= {"d": 2, "p": 4, "s": 8, "r": 16, "c": 32, "i": 64, "n": 1}
_STATE_BITS |= {"pending": 14, "running": 48, "active": 62}
_RESULT_NAMES = {str(name): bit for name, bit in RESULT_BITS.items()}
_RESULT_NAMES |= {"cd": 1, "f": 2, "ca": 4, "to": 8}
_ALL_STATES = 127
_TIMES = ("t_submit", "t_depend", "t_run", "t_cleanup", "t_inactive")
_COMPARE = {">": operator.gt, "<": operator.lt, ">=": operator.ge, "<=": operator.le}
_COMPARISON = lazy_regex(r"([<>]=?)(\d+\.?\d*(?:[eE][-+]?\d+)?)")


class Match(NamedTuple):
    """`states` and `userids` say where matches can be, so that the rest need not be read."""

    test: Callable[[Job], bool]
    states: int = _ALL_STATES
    userids: frozenset[int] | None = None


class Matcher:
    def __init__(self, name_of: Callable[[Job], str]) -> None:
        self._name_of, self._terms = name_of, 0

    def compile(self, constraint: Field) -> Match:
        """Raises InputError."""
        if (terms := self._terms + 1) > MAX_TERMS:
            constraint.fail(f"a constraint may have {MAX_TERMS} operators: simplify it")
        self._terms = terms
        if len(members := list(constraint.members())) > 1:
            constraint.fail("it has several operators: join them with 'and'")
        if not members:
            return Match(lambda job: True)
        name, field = members[0]
        if len(values := list(field.items())) > MAX_TERMS:
            field.fail(f"an operator may have {MAX_TERMS} values: give fewer")
        if name in ("and", "or", "not"):
            return _combine(name, [self.compile(value) for value in values])
        if name in _TIMES and len(values) == 1:
            return _compare(name, values[0])
        return self._leaf(name, values)

    def _leaf(self, name: str, values: list[Field]) -> Match:
        match name:
            case "userid":
                userids = frozenset(value.expect(int) % 2**32 for value in values)
                if 2**32 - 1 in userids:
                    return Match(lambda job: True)
                return Match(lambda job: job.userid in userids, userids=userids)
            case "name":
                names = {value.text() for value in values}
                return Match(lambda job: self._name_of(job) in names)
            case "queue":
                queues = {value.text() for value in values}
                return Match(lambda job: job.submission.queue in queues)
            case "states":
                states = _mask(values, _STATE_BITS)
                return Match(lambda job: bool(job.state.bit & states), states)
            case "results":
                results = _mask(values, _RESULT_NAMES)
                return Match(
                    lambda job: (
                        job.state is State.INACTIVE and bool(RESULT_BITS[job.result] & results)
                    ),
                    State.INACTIVE.bit,
                )
            case "hostlist":
                hosts = Hostlist.join(Hostlist.parse_all([value.text() for value in values]))
                return _ran_on("nodelist", lambda text: bool(Hostlist.parse(text).find(hosts)))
            case "ranks":
                ranks = IdSet.union_of(value.idset(strict=False) for value in values)
                return _ran_on("ranks", lambda text: not IdSet.parse(text).isdisjoint(ranks))
        raise InputError(f"no operator {quote(name)} takes {len(values)} values: see RFC 43")


def _combine(name: str, parts: list[Match]) -> Match:
    tests = [part.test for part in parts]
    if name == "not":
        return Match(lambda job: not all(test(job) for test in tests))
    if name == "or" and parts:
        states = functools.reduce(operator.or_, (part.states for part in parts))
        return Match(lambda job: any(test(job) for test in tests), states)
    return Match(
        lambda job: all(test(job) for test in tests),
        functools.reduce(operator.and_, (part.states for part in parts), _ALL_STATES),
        next((part.userids for part in parts if part.userids is not None), None),
    )


def _mask(values: list[Field], bits: Mapping[str, int]) -> int:
    mask, known = 0, functools.reduce(operator.or_, bits.values())
    for value in values:
        bit = bits.get(value.value.lower(), -1) if isinstance(value.value, str) else value.count()
        if bit & ~known:
            value.fail(f"it is not known: use {', '.join(n for n in bits if len(n) > 2)}")
        mask |= bit
    return mask


def _compare(name: str, value: Field) -> Match:
    if not (found := _COMPARISON.fullmatch(value.text())):
        value.fail("write a comparison with a time in seconds, such as '>946713600'")
    compare, limit = _COMPARE[found[1]], float(found[2])
    return Match(lambda job: (time := times_of(job).get(name)) is not None and compare(time, limit))


def _ran_on(key: str, test: Callable[[str], bool]) -> Match:
    cached = functools.lru_cache(1024)(test)
    return Match(
        lambda job: (
            job.state >= State.RUN
            and any(cached(getattr(attempt.allocation, key)) for attempt in job.attempts[-1:])
        )
    )
