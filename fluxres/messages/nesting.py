"""How a child instance gives nodes back to its parent, and gets more."""

from typing import Any

from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.wire.typed import Rpc, Seconds, Struct


class Resized(Struct):
    ranks: IdSet  # As the child numbers them.
    nodelist: Hostlist


class Grow(Rpc[Resized]):
    """To a child: ask the parent for more, and answer once the new nodes are up.

    The request is given up if its sender hangs up first.
    """

    topic = "parent.grow"
    jobspec: dict[str, Any]  # Only its resources and its wishes for the scheduler count.


class Shrink(Rpc[Resized]):
    """To a child: remove nodes, and answer once the parent has them back."""

    topic = "parent.shrink"
    targets: str
    force: bool = False  # Even if that ends jobs.


class GiveBack(Rpc[None]):
    """Frees some ranks of a running batch job or allocation, once it has no process there."""

    topic = "job-manager.give-back"
    id: int
    ranks: IdSet


class Extend(Rpc[Resized]):
    """To a child: its allocation has a new expiration, or more nodes. Those get the next ranks."""

    topic = "resource.extend"
    R: dict[str, Any] | None = None
    expiration: Seconds | None = None
