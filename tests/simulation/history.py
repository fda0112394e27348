"""What users were told and what tasks did. The invariants that hold at every moment are here."""

from tests.simulation.cluster import JOBS_STORE, RESOURCE_STORE
from tests.simulation.leases import Uses

LOST, TWICE = "nothing acknowledged is lost", "nothing is booked twice"
VIEWS, ENDS, FAIR = "views converge", "every job ends", "a job's end is true"


class History:
    def __init__(self, cluster):
        self._cluster, self._world = cluster, cluster.world
        self.orders = {}  # The reason of each acknowledged drain, down or undrain, by seq.
        self.jobs = {}  # The name of each acknowledged job, by id.
        self.canceled, self.ends = set(), {}
        self.unwanted = set()  # The jobs that a user tried to cancel, acknowledged or not.
        self.tasks, self.requests = [], []
        self.uses = Uses(self._world)
        self.views = {}  # Each subscriber's last update, by rank.
        self.endangered = set()  # The ranks on which a fault may fail jobs.

    def on_order(self, seq, reason):
        self.orders[seq] = reason
        stored = self._cluster.disk.records(RESOURCE_STORE)
        if not any(r.seq == seq and r.event.context.get("reason") == reason for r in stored):
            self._world.fail(LOST, f"{reason} was acknowledged, and is not on disk")

    def on_submit(self, id_, name):
        if id_ in self.jobs:
            self._world.fail(TWICE, f"{name} and {self.jobs[id_]} both have the id {id_}")
        self.jobs[id_] = name
        if not self._is_stored("submit", id_):
            self._world.fail(LOST, f"{name} was acknowledged, and is not on disk")

    def on_cancel(self, id_):
        if self._is_binding("end", id_):
            self.canceled.add(id_)

    def on_end(self, row):
        if self._is_binding("finish", row["id"]):
            self.ends[row["id"]] = row

    def _is_binding(self, event, id_):
        """Jobs can be canceled and awaited while the disk fails. A crash then takes that back."""
        if not (is_stored := self._is_stored(event, id_)) and not self._cluster.disk.has_failed:
            self._world.fail(LOST, f"the {event} of job {id_} was told, and is not on disk")
        return is_stored

    def _is_stored(self, name, id_):
        events = (record.event for record in self._cluster.disk.records(JOBS_STORE))
        return any(event.name == name and event.context["id"] == id_ for event in events)

    def on_task_start(self, task):
        self._world.note(f"node {task.rank}", f"{task.job}.{task.number} runs on core {task.cores}")
        for other in self.tasks:
            if (other.job, other.number) == (task.job, task.number):
                self._world.fail(TWICE, f"task {task.number} of {task.job} runs a second time")
            if other.status is None and other.rank == task.rank and other.cores & task.cores:
                self._world.fail(TWICE, f"{task.job} and {other.job} share a core of {task.rank}")
        self.tasks.append(task)
        self.uses.on_task_start(task)

    def on_view(self, rank, update):
        self.views[rank] = update
        why = ", ".join(f"{cause} {ranks}" for cause, ranks in update.why.items())
        self._world.note(f"view {rank}", f"up {update.up or 'none'}" + (why and f"; {why}"))
        if unknown := update.up - update.resources.ranks:
            self._world.fail(VIEWS, f"rank {rank} sees {unknown} up, and does not know it")
