"""The invariants that hold once the faults have stopped."""

import asyncio
import contextlib

from fluxres.messages.resource import ADMIN, ROLL, Undrain
from fluxres.model.idset import IdSet
from tests.simulation.cluster import RESOURCE_STORE
from tests.simulation.history import ENDS, FAIR, LOST, TWICE, VIEWS
from tests.simulation.local import Client

_PATIENCE_S = 400


class Aftermath:
    def __init__(self, cluster, history):
        self._cluster, self._history, self._world = cluster, history, cluster.world

    async def check(self):
        self._world.note("world", "the faults have stopped")
        await self._eventually(VIEWS, self._disagreement)
        undraining = self._world.outside.spawn(self._undrain())
        await self._eventually(ENDS, self._unfinished)
        undraining.cancel()
        await self._eventually(VIEWS, self._disagreement)
        self._check_drains()
        async with Client(self._cluster.nodes[0]) as client:
            pages = client.stream("job-manager.list", {"all": True})
            self._check_jobs({row["id"]: row async for page in pages for row in page["jobs"]})

    async def _undrain(self):
        """Again and again, since a user's drain may still be on its way."""
        while True:
            await self._eventually(VIEWS, self._absence)
            self._check_drains()
            drains = self._cluster.module("resource").eventlog.state.drains
            if ranks := drains.ranks - drains.of_source(ROLL):
                with contextlib.suppress(OSError):  # The roll may be restarting rank 0.
                    async with Client(self._cluster.nodes[0]) as client:
                        await client.call(Undrain(targets=str(ranks), mode="update", overrule=True))
            await asyncio.sleep(2)

    async def _eventually(self, invariant, complaint):
        for _ in range(2 * _PATIENCE_S):
            if not complaint():
                return
            await asyncio.sleep(0.5)
        self._world.fail(invariant, complaint())
        await asyncio.sleep(0)

    def _absence(self):
        is_there = all(map(self._cluster.module, ["resource", "pool", "jobs"]))
        return "" if is_there else "rank 0 does not serve"

    def _disagreement(self):
        if absence := self._absence():
            return absence
        state = self._cluster.module("resource").eventlog.state
        if state.why.keys() - {"drained", "stopped"}:
            return f"ranks stay down: {state.why}"
        views = {f"rank {rank}'s subscriber": view for rank, view in self._history.views.items()}
        if not self._cluster.scheduler:
            return "there is no scheduler"
        manager = self._cluster.module("jobs")
        for who, view in (views | {"the jobs module": manager.inventory.now}).items():
            if not view or view[:3] != (state.resources, state.up, state.why):
                return f"{who} has {view}, and rank 0 has up {state.up}, {state.why}"
        plugin = self._cluster.scheduler.plugin
        if (plugin.resources, plugin.up) != (state.resources, state.up):
            return f"the scheduler has up {plugin.up}, and rank 0 has {state.up}"
        return ""

    def _unfinished(self):
        if absence := self._absence():
            return absence
        if (roll := self._cluster.module("resource").eventlog.state.roll) and not roll.is_over:
            return f"the roll is stuck: {roll.steps}"
        manager = self._cluster.module("jobs")
        if active := manager.jobs.active:
            return f"these remain: {[(job.name, job.state.name) for job in active.values()]}"
        if living := [task for task in self._history.tasks if task.status is None]:
            return f"these outlive their jobs: {living}"
        for node in self._cluster.nodes:
            if any(shell.job or not shell.forker.is_current for shell in node.shells.values()):
                return f"rank {node.rank} has a shell with a job, or of an earlier broker"
        if booked := manager.allocator.bookings.grants or self._cluster.scheduler.plugin.running:
            return f"cores stay booked: {booked}"
        if not all(request.done() for request in self._history.requests):
            return "a user's request is never answered"
        leases = self._cluster.module("pool").leases
        if left := leases.state.leases or leases.queue.claims or leases.state.loans:
            return f"the pool module still has {left}"
        if self._cluster.lab.claims:
            return f"these were never given back: {self._cluster.lab.claims}"
        return ""

    def _check_drains(self):
        """The stored orders must hold every acknowledged one, and add up to rank 0's drains."""
        state, expected, seen = self._cluster.module("resource").eventlog.state, {}, {}
        orders = self._cluster.disk.events(RESOURCE_STORE, "name IN ('drain', 'undrain')")
        for seq, name, context in orders:
            if seq <= state.seq and context.get("source", ADMIN) == ADMIN:
                seen[seq] = context.get("reason", "")
                for rank in IdSet.parse(context["idset"]):
                    _, was_stopped = expected.pop(rank, ("", False))
                    if name == "drain":
                        expected[rank] = seen[seq], was_stopped or "stop" in context
        if lost := self._history.orders.items() - seen.items():
            self._world.fail(LOST, f"the eventlog lacks {sorted(lost)}")
        held = state.drains.held_by(ADMIN, state.ranks)
        actual = {rank: (drain.reason, drain.stop) for drain, ranks in held for rank in ranks}
        for rank in (
            state.roll.at("failed") if state.roll else ()
        ):  # Its drain stands beside others.
            actual[rank] = expected[rank] = None
        if actual != expected:
            self._world.fail(LOST, f"the drains are {actual}, and the orders give {expected}")

    def _check_jobs(self, rows):
        history, fail = self._history, self._world.fail
        for row in rows.values():
            self._world.note("result", f"{row['name']} {row['state']} {row['reason']}")
        for id_, name in history.jobs.items():
            if id_ not in rows or rows[id_]["name"] != name:
                fail(LOST, f"{name} is not job {id_} any more")
            elif id_ in history.canceled and rows[id_]["state"] == "completed":
                fail(LOST, f"{name} was canceled, and has completed")
            elif history.ends.get(id_, rows[id_]) != rows[id_]:
                fail(LOST, f"a user was told {history.ends[id_]}, and now it is {rows[id_]}")
        for row in rows.values():
            self._check_end(row)

    def _check_end(self, row):
        history, name = self._history, row["name"]
        tasks = [task for task in history.tasks if task.job == name]
        statuses = [task.status for task in tasks if task.attempt == row["attempt"]]
        if any(task.signals > history.signals[name] for task in tasks):
            self._world.fail(TWICE, f"a task of {name} got a signal twice")
        if row["state"] == "completed" and statuses != [0] * row["ntasks"]:
            self._world.fail(FAIR, f"{name} has completed, and its tasks ended with {statuses}")
        is_own_doing = row["status"] == 3 and statuses == [3] * row["ntasks"]
        is_exposed = history.endangered & {*IdSet.parse(row["ranks"]), *(t.rank for t in tasks)}
        # A cancellation that never reached the disk may have killed the tasks all the same.
        is_unwanted = row["id"] in history.unwanted - history.canceled
        if self._cluster.lab.may_lose and row["ranks"] and "lost rig:" in row["reason"]:
            return
        is_wanted = row["id"] in history.jobs.keys() - history.unwanted
        if row["state"] == "canceled" and is_wanted and not history.endangered:
            self._world.fail(FAIR, f"nobody canceled {name}, yet {row['reason']}")
        if row["state"] == "failed" and not (is_own_doing or is_exposed or is_unwanted):
            self._world.fail(FAIR, f"no fault touched the ranks of {name}, yet {row['reason']}")
