"""Stands in for the pool module until the instance has a pool, or is asked for one."""

from fluxres.broker.settings import Settings
from fluxres.broker.standin import StandIn


class PoolStandIn(StandIn):
    target = "fluxres.modules.pool.service:PoolModule"
    services = ("pool",)

    @staticmethod
    def is_needed(settings: Settings) -> bool:
        return bool(settings.site.pools)
