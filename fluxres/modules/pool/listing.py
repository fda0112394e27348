"""What `pool.list` and `pool.watch` say. No I/O.

Guests see no holder and no error. A holder is called after its command, and an error repeats what
a provider printed.
"""

from fluxres.messages.pool import LeaseRow, PoolRow, Pools
from fluxres.model.pools import Supply
from fluxres.modules.pool.leases import Leases
from fluxres.modules.pool.state import Lease
from fluxres.modules.pool.supplies import Supplies

_MAX_LEASES = 1000  # Listed for each pool.


def listing(leases: Leases, supplies: Supplies, *, for_owner: bool) -> Pools:
    """A pool that has left the configuration is listed while it is held.

    A grant that is not on disk yet counts as waiting.
    """
    state, waiting, pools = leases.state, leases.queue.waiting(), {}
    spelled = {name.lower(): name for name in supplies.known}
    spelled |= {pool: pool for pool, held in state.held.items() if held and pool not in spelled}
    for pool, name in spelled.items():
        supply, borrower = leases.supplies.get(pool, Supply(0)), supplies.borrowers.get(pool)
        granted = [state.leases[key] for key in dict.fromkeys(state.held[pool].values())]
        stored = list(filter(leases.is_stored, granted))
        error = leases.log.failure or (borrower.error if borrower else "")
        if pool not in leases.supplies:
            error = "it is not in the configuration any more"
        pools[name] = PoolRow(
            usable=supply.usable,
            held=sum(len(lease.items[pool]) for lease in stored),
            waiting=waiting[pool] + len(granted) - len(stored),
            leases=[_row(lease, pool, for_owner) for lease in stored[:_MAX_LEASES]],
            error=error if for_owner or not error else "it is failing: only the owner may read why",
            **supply.to_json(),
        )
    return Pools(pools)


def summaries(leases: Leases, supplies: Supplies) -> dict[str, str]:
    """How each pool stands, for the jobs that wait."""
    waiting, texts = leases.queue.waiting(), {}
    for pool, supply in leases.supplies.items():
        held, borrower = leases.state.held[pool], supplies.borrowers.get(pool)
        source = "lent by its provider" if supply.provided else "usable"
        counts = f"{len(held)} held, {supply.usable} {source}, {waiting[pool]} waiting"
        lost = (lease for lease in leases.state.lost.values() if pool in lease.items)
        stuck = next((f"{lease.holder}: {lease.lost}" for lease in lost), "")
        error = leases.log.failure or (borrower.error if borrower else "") or stuck
        texts[pool] = f"{counts}; {error}" if error else counts
    return texts


def _row(lease: Lease, pool: str, for_owner: bool) -> LeaseRow:
    holder, lost, job = lease.holder, lease.lost, lease.job or None
    if not for_owner:
        holder, lost = f"job {job}" if job else "a command", lost and "lost"
    return LeaseRow(lease.key, holder, job, lease.items[pool], lease.fence, lease.t_grant, lost)
