"""Stands in for the job manager until it is asked about jobs, which many instances never do."""

from fluxres.broker.module import rpc
from fluxres.broker.settings import Settings
from fluxres.broker.standin import StandIn
from fluxres.messages.jobs import Allocated, Allocations
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r


class JobManagerStandIn(StandIn):
    service = "job-manager"
    target = "fluxres.modules.job_manager.service:JobManager"
    services = ("job-manager", "job-info", "job-ingest", "job-list", "job-shell", "kvs")

    @staticmethod
    def is_needed(settings: Settings) -> bool:
        """A scheduler that was chosen starts with the instance."""
        return bool(settings.sched or settings.site.sched)

    @rpc(Allocated, guests=True)
    def allocated(self, _: Allocated) -> Allocations:
        """Every listing of resources asks this."""
        return Allocations(encode_r(ResourceSet()))
