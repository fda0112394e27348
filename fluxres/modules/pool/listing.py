"""What `pool.list` and `pool.watch` say. No I/O."""

from collections.abc import Iterable, Mapping

from fluxres.model.pools import Supply
from fluxres.modules.pool.desk import Desk
from fluxres.wire.message import Json

_MAX_LEASES = 1000  # Listed for each pool.
_SHOWN = ("key", "holder", "fence", "t_grant", "lost")


def listing(desk: Desk, names: Iterable[str], errors: Mapping[str, str]) -> Json:
    """A pool that left the configuration is listed while it is held. So is no unstored grant."""
    spelled = {name.lower(): name for name in names}
    spelled |= {pool: pool for pool, held in desk.book.held.items() if held and pool not in spelled}
    waiting, pools = desk.queue.waiting(), {}
    for pool, name in spelled.items():
        supply = desk.supplies.get(pool, Supply(0))
        granted = [desk.book.leases[key] for key in dict.fromkeys(desk.book.held[pool].values())]
        leases = list(filter(desk.is_stored, granted))
        error = desk.log.failure or errors.get(pool, "")
        if pool not in desk.supplies:
            error = "it is not in the configuration any more"
        pools[name] = supply.to_json() | {
            "usable": supply.usable,
            "held": sum(len(lease["items"][pool]) for lease in leases),
            "waiting": waiting[pool] + len(granted) - len(leases),
            "leases": [_row(lease, pool) for lease in leases[:_MAX_LEASES]],
            **({"error": error} if error else {}),
        }
    return {"pools": pools}


def for_guests(answer: Json) -> Json:
    """A holder is called after its command, and an error repeats what a provider printed."""
    pools = {}
    for name, pool in answer["pools"].items():
        error = {"error": "it is failing: only the owner may read why"} if "error" in pool else {}
        pools[name] = pool | error | {"leases": [_public(lease) for lease in pool["leases"]]}
    return {"pools": pools}


def _public(row: Json) -> Json:
    shown = {key: row[key] for key in ("key", "fence", "t_grant", "job", "items")}
    lost = {"lost": "lost"} if "lost" in row else {}
    return shown | lost | {"holder": f"job {row['job']}" if row["job"] else "a command"}


def _row(lease: Json, pool: str) -> Json:
    shown = {key: lease[key] for key in _SHOWN if key in lease}
    return shown | {"job": lease["job"] or None, "items": lease["items"][pool]}
