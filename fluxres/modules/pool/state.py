"""The events of the pools' log, and the leases and loans that follow from them. No I/O."""

from collections import defaultdict
from typing import Self

from msgspec import Struct

from fluxres.config.pools import Provider
from fluxres.modules.pool.queue import Items
from fluxres.store import jsontext
from fluxres.store.definition import Definition
from fluxres.store.events import Event, Json, Record


class Granted(Event, frozen=True):
    event_name = "grant"
    key: str
    items: Items
    holder: str
    job: int  # 0 if the lease is not a job's.
    ttl: float
    fence: int = 0  # In format 2, a lease's fence is the number of this event.


class Lost(Event, frozen=True):
    event_name = "lose"
    key: str
    reason: str


class Released(Event, frozen=True):
    event_name = "release"
    key: str


class Borrowed(Event, frozen=True):
    """The whole state of one loan. It has the provider, since that may leave the configuration."""

    event_name = "loan"
    claim: str
    pool: str
    spelled: str  # The pool's name, as the configuration has it.
    provider: Provider
    item: str
    ready: bool
    owed: bool


class Returned(Event, frozen=True):
    event_name = "return"
    claim: str


class Lease(Struct):
    key: str
    items: Items
    holder: str
    job: int
    ttl: float
    fence: int
    t_grant: float
    seq: int = 0  # The event that granted it.
    lost: str = ""  # Why its holder must stop.


class _Checkpoint(Struct):
    leases: list[Lease]
    loans: dict[str, Borrowed]
    last_fence: int = 0


class PoolState:
    """Pools go by their names in lower case."""

    def __init__(self) -> None:
        self.leases: dict[str, Lease] = {}  # By key.
        self.loans: dict[str, Borrowed] = {}  # By claim.
        self.held: defaultdict[str, dict[str, str]] = defaultdict(dict)  # Keys, by pool and item.
        self.lost: dict[str, Lease] = {}  # The leases whose holders must stop, by key.
        self.last_fence = 0

    def apply(self, record: Record) -> Self:
        match event := record.event:
            case Granted(key, items, holder, job, ttl, fence):
                at, seq = record.timestamp, record.seq
                self._add(Lease(key, items, holder, job, ttl, fence or seq, at, seq))
            case Lost(key, reason):
                self.leases[key].lost, self.lost[key] = reason, self.leases[key]
            case Released(key):
                self._remove(key)
            case Borrowed(claim):
                self.loans[claim] = event
            case Returned(claim):
                del self.loans[claim]
        return self

    def _add(self, lease: Lease) -> None:
        """If a damaged store has lost the release of an earlier lease, that lease gives way."""
        rivals = {self.held[pool].get(item) for pool in lease.items for item in lease.items[pool]}
        for key in self.leases.keys() & {lease.key, *rivals}:
            self._remove(key)
        self.leases[lease.key], self.last_fence = lease, max(self.last_fence, lease.fence)
        if lease.lost:
            self.lost[lease.key] = lease
        for pool, items in lease.items.items():
            self.held[pool].update(dict.fromkeys(items, lease.key))

    def _remove(self, key: str) -> None:
        self.lost.pop(key, None)
        for pool, items in self.leases.pop(key).items.items():
            for item in items:
                del self.held[pool][item]

    def pack(self) -> Json:
        checkpoint = _Checkpoint(list(self.leases.values()), self.loans, self.last_fence)
        return {"json": jsontext.encode(checkpoint)}

    @classmethod
    def unpack(cls, packed: Json) -> Self:
        state, checkpoint = cls(), jsontext.decode(packed["json"], _Checkpoint)
        state.loans, state.last_fence = checkpoint.loans, checkpoint.last_fence
        for lease in checkpoint.leases:
            state._add(lease)
        return state


POOL_LOG = Definition(
    file="pool.sqlite",
    events=(Granted, Lost, Released, Borrowed, Returned),
    empty=PoolState,
    apply=PoolState.apply,
    pack=PoolState.pack,
    unpack=PoolState.unpack,
    events_per_checkpoint=2000,
    keeps_history=False,
    safer_kept=(Granted,),
)
