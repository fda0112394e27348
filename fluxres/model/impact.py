"""Which jobs an admin's change to the instance would harm. No I/O."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, Protocol

from fluxres.model.allocation import shares
from fluxres.model.errors import brief
from fluxres.model.fit import shortfall
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.jobid import format_job_ids
from fluxres.model.jobspec import Demand
from fluxres.model.nodes import Nodes
from fluxres.model.pools import Supply, Wants, impossible
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r, encode_r

_MAX_LIST_CHARS = 200


class Needs(Protocol):
    """What a queued job asks for."""

    @property
    def demand(self) -> Demand: ...

    @property
    def pools(self) -> Wants: ...


class Change(NamedTuple):
    """A change that is proposed, in the terms that matter to jobs."""

    lost: IdSet = EMPTY  # The ranks on which all work would end.
    redefined: ResourceSet | None = None  # The new resources of the ranks that would differ.
    schedulable: ResourceSet | None = None  # All that queued jobs could get afterwards.
    pools: Mapping[str, Supply] | None = None  # Every pool afterwards. None means no change.

    def to_json(self) -> dict[str, Any]:
        encoded: dict[str, Any] = {"lost": str(self.lost)}
        if self.redefined is not None:
            encoded["redefined"] = encode_r(self.redefined._replace(scheduling=None))
        if self.schedulable is not None:
            encoded["schedulable"] = encode_r(self.schedulable._replace(scheduling=None))
        if self.pools is not None:
            encoded["pools"] = {name: supply.to_json() for name, supply in self.pools.items()}
        return encoded

    @classmethod
    def from_json(cls, encoded: dict[str, Any]) -> "Change":
        pools = encoded.get("pools")
        return cls(
            IdSet.parse(encoded["lost"]),
            decode_r(encoded["redefined"]) if "redefined" in encoded else None,
            decode_r(encoded["schedulable"]) if "schedulable" in encoded else None,
            None if pools is None else {name: Supply.from_json(p) for name, p in pools.items()},
        )


class Impact(NamedTuple):
    """The jobs that a change harms. Jobs are written as id sets, and hosts as host lists."""

    ended: str = ""  # Running jobs that would fail.
    ended_on: str = ""
    shrunk: str = ""  # Running jobs that hold something which the instance would not have.
    shrunk_on: str = ""
    stranded: str = ""  # Queued jobs that would fail, because they could never run.

    def effects(self) -> list[str]:
        """One phrase for each kind of harm. Each can follow the word "would"."""
        phrases = []
        if self.ended:
            phrases.append(f"end {name_jobs(self.ended)} on {_cut(self.ended_on)}")
        if self.shrunk:
            jobs = f"{name_jobs(self.shrunk)} on {_cut(self.shrunk_on)}"
            phrases.append(f"take away cores, GPUs or memory held by {jobs}")
        if self.stranded:
            phrases.append(f"fail queued {name_jobs(self.stranded)}, which could never run")
        return phrases


def name_jobs(ids: str) -> str:
    """`ids` is the text of an id set."""
    return f"{'job' if ids.isdigit() else 'jobs'} {_cut(ids)}"


def _cut(text: str) -> str:
    return brief(text, _MAX_LIST_CHARS)


def impact_of(
    change: Change, running: Mapping[int, ResourceSet], queued: Mapping[int, Needs]
) -> Impact:
    """`running` has the grant of each running job, and `queued` the needs of each other one."""
    overdrawn = _overdrawn_ranks(change.redefined, running) if change.redefined else {}
    ended = {id_: grant.ranks & change.lost for id_, grant in running.items()}
    shrunk = {id_: ranks for id_, ranks in overdrawn.items() if not ended[id_]}
    return Impact(
        *_jobs_and_hosts(ended, running),
        *_jobs_and_hosts(shrunk, running),
        format_job_ids(_stranded(change, queued)),
    )


def _jobs_and_hosts(
    harmed: Mapping[int, IdSet], running: Mapping[int, ResourceSet]
) -> tuple[str, str]:
    places = {id_: running[id_].nodes.select(ranks) for id_, ranks in harmed.items() if ranks}
    if not places:
        return "", ""
    return format_job_ids(places), str(Nodes.union_of(places.values()).hosts.unique())


def _overdrawn_ranks(after: ResourceSet, running: Mapping[int, ResourceSet]) -> dict[int, IdSet]:
    """For each job, the ranks on which it holds something that `after` lacks."""
    held = {id_: shares(grant.select(after.ranks)) for id_, grant in running.items()}
    whole, used_bytes = shares(after), dict[int, int]()
    for by_rank in held.values():
        for rank, share in by_rank.items():
            used_bytes[rank] = used_bytes.get(rank, 0) + share.memory_bytes
    return {
        id_: IdSet(
            rank
            for rank, share in by_rank.items()
            if not (share.cores <= whole[rank].cores and share.gpus <= whole[rank].gpus)
            or (share.memory_bytes and used_bytes[rank] > whole[rank].memory_bytes)
        )
        for id_, by_rank in held.items()
    }


def _stranded(change: Change, queued: Mapping[int, Needs]) -> Iterable[int]:
    @cache
    def lacks_nodes(demand: Demand) -> bool:
        return change.schedulable is not None and bool(shortfall(demand, change.schedulable))

    pools = {name.lower(): supply for name, supply in (change.pools or {}).items()}
    return [
        id_
        for id_, spec in queued.items()
        if lacks_nodes(spec.demand) or (change.pools is not None and impossible(spec.pools, pools))
    ]
