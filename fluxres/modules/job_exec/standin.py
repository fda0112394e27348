"""Stands in for the exec module in an instance of one broker, until that has a job."""

from fluxres.broker.settings import Settings
from fluxres.broker.standin import StandIn


class ExecStandIn(StandIn):
    target = "fluxres.modules.job_exec.service:ExecModule"
    services = ("exec",)

    @staticmethod
    def is_needed(settings: Settings) -> bool:
        """Brokers that are forked after the import share its time and its pages."""
        return settings.size > 1
