"""What every broker of an instance is told when it starts."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from fluxres.broker.overlay.endpoints import Endpoints, local_endpoints
from fluxres.broker.overlay.membership import Timing
from fluxres.broker.rc import Entry
from fluxres.config.site import Site
from fluxres.config.tree import Tree
from fluxres.model.duration import parse_typed_duration
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet


class Parent(NamedTuple):
    """The allocation in which a nested instance lives."""

    uri: str
    job: int
    ranks: IdSet  # The parent's numbers for this instance's ranks, from `first` on.
    first: int = 0  # 1 where rank 0 runs outside the allocation.


class Settings(NamedTuple):
    site: Site  # The configuration, and the resources that it gives.
    size: int
    tree: Tree
    quorum: int
    rc: Sequence[Entry] = ()
    statedir: str = ""
    rundir: str = ""
    sched: str = ""  # A name, a path or "none"; empty for the default, at the first job.
    endpoints: Endpoints | None = (
        None  # Of the one broker that this process runs; None if all are forked.
    )
    parent: Parent | None = None
    open_files: int = 1024  # The user's own soft limit, which tasks get. Brokers raise theirs.
    renumber: bool = False  # Start even if brokers that may be running lose their ranks.
    level: int = 0  # How many instances enclose this one.
    has_temporary_rundir: bool = False  # If so, this rank's next broker will have another.

    @property
    def hosts(self) -> Hostlist:
        return self.site.nodes.hosts_of(IdSet.below(self.size))

    @property
    def timing(self) -> Timing:
        tbon = self.site.config.get("tbon", {})
        idle_s, torpid_s, more_s = (
            parse_typed_duration(tbon.get(key, default)) or float("inf")
            for key, default in [
                ("torpid_min", "5s"),
                ("torpid_max", "30s"),
                ("tcp_user_timeout", "20s"),
            ]
        )
        heartbeat_s = max(0.01, min(Timing().heartbeat_s, idle_s, torpid_s / 3))
        return Timing(heartbeat_s, torpid_s, torpid_s + more_s)

    def endpoints_of(self, rank: int) -> Endpoints:
        host = self.site.nodes.host_of(rank)
        return self.endpoints or local_endpoints(rank, host, self.size, self.tree, self.rundir)

    def close_listener(self) -> None:
        """For a process that has forked the broker: its copy would make a dead one look alive."""
        if self.endpoints and self.endpoints.bind_fd >= 0:
            os.close(self.endpoints.bind_fd)

    def socket_path(self, rank: int) -> str:
        return os.path.join(self.rundir, "local" if self.endpoints else f"local-{rank}")

    def uri(self, rank: int) -> str:
        return f"local://{self.socket_path(rank)}"

    def allows(self, key: str) -> bool:
        """A key of the [access] table."""
        return bool(self.site.config.get("access", {}).get(key))
