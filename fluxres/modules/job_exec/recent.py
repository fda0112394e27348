"""A set of bounded size."""

from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")

_MAX_MEMBERS = 10_000


class RecentSet(Generic[T]):
    """Forgets its oldest member when it is full."""

    def __init__(self) -> None:
        self._members: OrderedDict[T, None] = OrderedDict()

    def __contains__(self, member: T) -> bool:
        return member in self._members

    def add(self, member: T) -> None:
        self._members[member] = None
        if len(self._members) > _MAX_MEMBERS:
            self._members.popitem(last=False)
