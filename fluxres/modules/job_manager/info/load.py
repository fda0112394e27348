"""Each queue's jobs, what they hold, and its counters: for the metrics and for `top`."""

import asyncio
from collections.abc import AsyncGenerator

from fluxres.broker.context import Config
from fluxres.broker.module import Request, stream
from fluxres.messages.usage import QueueLoad, QueueLoads, WatchQueues
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.info.waiting import MIN_BATCH_S
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.sched.bookings import Bookings
from fluxres.modules.job_manager.usage import Tally


class Loads:
    def __init__(self, jobs: Jobs, bookings: Bookings, access: Access, config: Config) -> None:
        self._jobs, self._bookings, self._access, self._config = jobs, bookings, access, config

    @stream(WatchQueues, guests=True)
    async def watch(self, watch: WatchQueues, request: Request) -> AsyncGenerator[QueueLoads, None]:
        log, sent = self._jobs.log, None
        while True:
            seq = log.seq
            now = QueueLoads([]) if self._access.is_confined(request) else self._loads()
            if now != sent:
                yield (sent := now)
            while log.seq == seq:
                await log.changed()
            await asyncio.sleep(max(watch.batch, MIN_BATCH_S))

    def _loads(self) -> QueueLoads:
        """A queue that has left the config is listed for as long as it has jobs."""
        table, policy = self._jobs.log.state, self._config.site.policy
        names = [
            *policy.queues,
            *([""] if policy.outside else []),
            *(o.queue for o in table.owners),
        ]
        loads = {name: QueueLoad(name) for name in names}
        for name, load in loads.items():
            load.is_stopped = not table.settings.stopped.keys().isdisjoint(policy.lineage(name))
            load.is_disabled = name in table.settings.disabled
            tally = table.settings.ledger.tallies.get(name) or Tally()
            load.ended, load.waits, load.wait_s = dict(tally.ended), tally.waits[:], tally.wait_s
        for owner, count in table.owners.items():
            loads[owner.queue].queued += count
        for job in table.running.values():
            load = loads[job.submission.queue]
            load.queued, load.running = load.queued - 1, load.running + 1
            if held := self._bookings.grants.get(job.id):
                load.cores, load.gpus = load.cores + held.ncores, load.gpus + held.ngpus
                load.memory_bytes += held.memory_bytes
        return QueueLoads(list(loads.values()))
