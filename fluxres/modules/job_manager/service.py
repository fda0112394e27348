"""Makes the job manager's parts, and starts them."""

import contextlib
import os
from collections.abc import Callable
from functools import partial

from fluxres.broker.context import Context
from fluxres.broker.module import Module
from fluxres.model.errors import count_of
from fluxres.model.nodes import Nodes
from fluxres.modules.job_manager import lifecycle, restore
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.attach import Attachments
from fluxres.modules.job_manager.blobs import Blobs
from fluxres.modules.job_manager.clients import Clients
from fluxres.modules.job_manager.definition import DEFINITION
from fluxres.modules.job_manager.depend import Dependencies
from fluxres.modules.job_manager.exceptions import Exceptions
from fluxres.modules.job_manager.held import HeldJobs
from fluxres.modules.job_manager.impact import Impacts
from fluxres.modules.job_manager.info.details import JobDetails
from fluxres.modules.job_manager.info.history import JobHistory
from fluxres.modules.job_manager.info.job_info import JobInfo
from fluxres.modules.job_manager.info.job_list import JobList
from fluxres.modules.job_manager.info.journal import JobJournal
from fluxres.modules.job_manager.info.listing import Listing
from fluxres.modules.job_manager.info.load import Loads
from fluxres.modules.job_manager.info.reasons import Reasons
from fluxres.modules.job_manager.info.stats import Stats
from fluxres.modules.job_manager.info.usage import UsageReports
from fluxres.modules.job_manager.ingest import Ingest
from fluxres.modules.job_manager.inventory import Inventory
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs, Review
from fluxres.modules.job_manager.kvs import Kvs
from fluxres.modules.job_manager.leases import Leases
from fluxres.modules.job_manager.lingering_leases import LingeringLeases
from fluxres.modules.job_manager.memo import Memos
from fluxres.modules.job_manager.node_failures import RECOVERY_S, NodeFailures
from fluxres.modules.job_manager.policy.admission import Admission
from fluxres.modules.job_manager.policy.limits import UsageLimits
from fluxres.modules.job_manager.policy.priority import Priorities
from fluxres.modules.job_manager.pty import Terminals
from fluxres.modules.job_manager.queue import Queues
from fluxres.modules.job_manager.reattach import reattach_timeout_s
from fluxres.modules.job_manager.retention import Retention
from fluxres.modules.job_manager.sched.alloc import Allocator
from fluxres.modules.job_manager.sched.child import LoadChild, load_child
from fluxres.modules.job_manager.sched.choice import SchedulerChoice
from fluxres.modules.job_manager.sched.handshake import Handshake
from fluxres.modules.job_manager.sched.preempt import Preemption
from fluxres.modules.job_manager.sched.process import SchedulerProcess
from fluxres.modules.job_manager.scripts.cleanup import Cleanups
from fluxres.modules.job_manager.scripts.prolog import Prologs
from fluxres.modules.job_manager.scripts.runner import ScriptRunner
from fluxres.modules.job_manager.shrink import Shrinker
from fluxres.modules.job_manager.sick_nodes import SickNodes
from fluxres.modules.job_manager.singleton import Singletons
from fluxres.modules.job_manager.start import Runs
from fluxres.modules.job_manager.stdin import Inputs
from fluxres.modules.job_manager.update import Updates
from fluxres.modules.job_manager.wait import Waiters
from fluxres.store.disk import Disk, FileDisk
from fluxres.store.eventlog import EventLog


class JobManager(Module):
    """Until there is a job or a scheduler, it has no file, no process and no view of resources."""

    service = "job-manager"

    def __init__(
        self,
        context: Context,
        open_disk: Callable[[str], Disk] = FileDisk,
        load_scheduler: LoadChild = load_child,
    ) -> None:
        super().__init__(context)
        disk = open_disk(os.path.join(context.statedir, DEFINITION.file))
        self.jobs = Jobs(EventLog(DEFINITION, disk, context.clock.time, context.log), context)
        self.inventory, self._scheduler = (
            Inventory(context),
            SchedulerProcess(context, load_scheduler),
        )
        self._closing = contextlib.AsyncExitStack()

    async def start(self) -> None:
        await self.jobs.log.open()
        async with contextlib.AsyncExitStack() as closing:
            if self.jobs.log.is_restored:
                self._after_restore()
            self.spawn(self.jobs.log.run())
            closing.push_async_callback(self.jobs.log.close)
            closing.push_async_callback(self._scheduler.stop)
            await self._start_parts(closing)
            self._closing = closing.pop_all()

    async def stop(self) -> None:
        await self._closing.aclose()

    def _after_restore(self) -> None:
        held, failed = restore.after_restore(self.jobs, self.context.clock.time())
        if held or failed:
            self.log.error(
                "the job log was restored: %s failed, and %s may have run since, and so are held. "
                "See 'fluxres jobs', and use 'fluxres job release' or 'fluxres cancel'",
                count_of(failed, "running job"),
                count_of(held, "queued job"),
            )

    async def _start_parts(self, closing: contextlib.AsyncExitStack) -> None:
        context, jobs, inventory = self.context, self.jobs, self.inventory
        serve, spawn, clock, config = context.serve, context.spawn, context.clock, context.config
        blobs, access = Blobs(jobs.log), Access(context, jobs)
        queues, admission = serve(Queues(context, jobs, inventory)), Admission(config)
        priorities = serve(Priorities(context, jobs, access))
        limits = UsageLimits(config, jobs, queues.may_start, priorities.priority_of)
        leases = Leases(context, jobs, inventory, limits.lets_start)
        lingering = serve(LingeringLeases(context, jobs, leases))
        self.allocator = allocator = Allocator(context, jobs, blobs, inventory, leases, limits)
        choice = serve(SchedulerChoice(context, jobs, self._scheduler, allocator.link))
        await choice.start()

        scripts = ScriptRunner(context, inventory)
        prologs = Prologs(jobs, scripts, allocator.restart_clock)
        cleanups = serve(Cleanups(context, jobs, scripts, allocator))
        allocator.on_alloc.append(prologs.on_alloc)
        runs = Runs(context, jobs, blobs)
        held = serve(HeldJobs(jobs, runs, clock, access))
        # Commands outlive a reload of this module, and rank 0 of a system instance.
        may_return = context.tree.is_system_instance or context.tree.online
        patience_s = partial(reattach_timeout_s, context)
        clients = Clients(jobs, held, RECOVERY_S if may_return else 0, patience_s)
        shrinker = serve(
            Shrinker(context, jobs, blobs, access, inventory, allocator, runs, cleanups)
        )
        failures = NodeFailures(
            context, jobs, inventory, allocator.bookings, runs, shrinker.outlives
        )
        dependencies, retention = Dependencies(jobs, clock), serve(Retention(context, jobs))
        checks = [
            queues.check_enabled,
            choice.check_scheduler,
            leases.check,
            runs.prepare,
        ]
        ingest = serve(Ingest(jobs, blobs, admission, limits, inventory, access, checks))
        waiters = serve(Waiters(jobs))

        def reasons() -> Reasons:
            holds = cleanups.explain, queues.explain, limits.explain, leases.explain
            return Reasons(jobs, inventory, allocator, runs, holds, choice.absence, clock.time())

        SickNodes(context, jobs, allocator.bookings)
        serve(Preemption(jobs, allocator.link))
        serve(JobHistory(jobs))
        serve(UsageReports(jobs, access, clock))
        serve(Loads(jobs, allocator.bookings, access, config))
        serve(Handshake(jobs, blobs, allocator, inventory, self._scheduler, clock))
        serve(Exceptions(jobs, runs, access))
        serve(Memos(jobs, access))
        serve(
            Updates(context, jobs, blobs, inventory, allocator, admission, limits, queues, access)
        )
        inputs = serve(Inputs(context.client, jobs, access))
        serve(Terminals(context.client, jobs, access, inputs))
        serve(Attachments(context, jobs, clients, access))
        serve(Impacts(context, jobs, allocator, inventory))
        serve(Listing(jobs, allocator.bookings, access, reasons))
        serve(JobDetails(jobs, blobs, access, reasons))
        serve(JobList(jobs, blobs, access, reasons))
        serve(JobInfo(context.client, jobs, blobs, access))
        serve(JobJournal(jobs, blobs))
        serve(Stats(context, jobs, access))
        serve(Kvs(context))

        def deny_if_too_large(job: Job) -> None:
            is_due = job.submission.is_too_large and allocator.is_schedulable(job)
            if is_due and (lack := inventory.lacking(job.submission.demand)):
                lifecycle.fail(jobs, job, "alloc", f"unsatisfiable request: {lack}")

        # A job that has changed passes through these, in the order of its life.
        reviews: list[Review] = [
            partial(priorities.review, limits.lets_start),
            prologs.review,
            runs.review,
            held.review,
            cleanups.review,
            failures.review,
            limits.review,
            leases.review,
            deny_if_too_large,
            partial(lifecycle.clean_up, jobs),
            allocator.review,  # After `clean_up`, since only a job that is over has a successor.
            dependencies.review,
            Singletons(jobs).review,
            clients.review,
            waiters.review,
        ]
        ingest.finish_admissions()
        for job in jobs.active.values():
            jobs.review_soon(job)
        if jobs.active or jobs.settings.cleanups:
            inventory.follow()
        loops = [jobs.review_changes(reviews), dependencies.run(), allocator.link.send_requests()]
        loops += [runs.follow(), runs.send_orders(), runs.forget_finished(), leases.follow()]
        loops += [retention.run(), retention.follow_config(), failures.take_up(self._nodes())]
        loops += [limits.follow_config(), priorities.run(limits.review_priorities)]
        loops.append(cleanups.follow_config())
        for loop in loops:
            closing.callback(spawn(loop).cancel)
        for part in (allocator.link, held, clients, leases, lingering, scripts):
            closing.callback(part.close)
        closing.push_async_callback(leases.end_borrowers)

    def _nodes(self) -> Nodes:
        site = self.context.config.site
        return site.nodes if site.simulate else Nodes.numbered(self.context.tree.hosts)
