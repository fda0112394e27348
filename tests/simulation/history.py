"""What users were told and what tasks did. The invariants that hold at every moment are here."""

from collections import Counter

from tests.simulation.cluster import JOBS_STORE, RESOURCE_STORE
from tests.simulation.leases import Uses

LOST, TWICE = "nothing acknowledged is lost", "nothing is booked twice"
VIEWS, ENDS, FAIR = "views converge", "every job ends", "a job's end is true"
OUTPUT = "no byte is lost or doubled"


class History:
    def __init__(self, cluster):
        self._cluster, self._world = cluster, cluster.world
        self.orders = {}  # The reason of each acknowledged drain, down or undrain, by seq.
        self.jobs = {}  # The name of each acknowledged job, by id.
        self.canceled, self.ends = set(), {}
        self.unwanted = set()  # The jobs that a user tried to cancel, acknowledged or not.
        self.tasks, self.requests = [], []
        self.uses = Uses(self._world)
        self.may_repeat = {}  # How many more attempts each job has asked for, by name.
        self.signals = Counter()  # How many were sent to each job, acknowledged or not.
        self.views = {}  # Each subscriber's last update, by rank.
        self.endangered = set()  # The ranks on which a fault may fail jobs.
        self.rolled = Counter()  # How often each rank has run the roll's command.
        cluster.on_task_start, cluster.on_roll_command = self.on_task_start, self.on_roll_command

    def on_order(self, seq, reason):
        self.orders[seq] = reason
        stored = self._cluster.disk.events(RESOURCE_STORE, "seq = ?", seq)
        if not any(context.get("reason") == reason for *_, context in stored):
            self._world.fail(LOST, f"{reason} was acknowledged, and is not on disk")

    def on_submit(self, id_, name):
        if id_ in self.jobs:
            self._world.fail(TWICE, f"{name} and {self.jobs[id_]} both have the id {id_}")
        self.jobs[id_] = name
        if not self._is_stored("submit", id_):
            self._world.fail(LOST, f"{name} was acknowledged, and is not on disk")

    def on_cancel(self, id_):
        has_finished = self._is_stored("finish", id_) and not self._is_stored("exception", id_)
        if not has_finished and self._is_binding("exception", id_):
            self.canceled.add(id_)

    def on_end(self, row):
        if self._is_binding("clean", row["id"]):
            self.ends[row["id"]] = row

    def _is_binding(self, event, id_):
        """Jobs can be canceled and awaited while the disk fails. A crash then takes that back."""
        if not (is_stored := self._is_stored(event, id_)) and not self._cluster.disk.has_failed:
            self._world.fail(LOST, f"the {event} of job {id_} was told, and is not on disk")
        return is_stored

    def _is_stored(self, name, id_):
        return bool(self._cluster.disk.events(JOBS_STORE, "name = ? AND subject = ?", name, id_))

    def on_task_start(self, task):
        self._world.note(f"node {task.rank}", f"{task.job}.{task.number} runs on core {task.cores}")
        if task.attempt > 1 + self.may_repeat.get(task.job, 0):
            self._world.fail(TWICE, f"{task.job} has not asked for attempt {task.attempt}")
        for other in self.tasks:
            if (other.job, other.attempt, other.number) == (task.job, task.attempt, task.number):
                self._world.fail(TWICE, f"task {task.number} of {task.job} runs a second time")
            if other.status is None and other.rank == task.rank and other.cores & task.cores:
                self._world.fail(TWICE, f"{task.job} and {other.job} share a core of {task.rank}")
        self.tasks.append(task)
        self.uses.on_task_start(task)

    def on_roll_command(self, rank):
        """A schedule has one roll at most."""
        self.rolled[rank] += 1
        if self.rolled[rank] > 1:
            self._world.fail(TWICE, f"rank {rank} runs the roll's command a second time")
        if living := [task for task in self.tasks if task.rank == rank and task.status is None]:
            self._world.fail(TWICE, f"rank {rank} runs the roll's command beside {living}")

    def on_output(self, name, attempt, data):
        """A user has read `data`. It may end early only if a fault may have harmed the job."""
        first = [t for t in self.tasks if (t.job, t.attempt, t.number) == (name, attempt, 0)]
        printed = first[0].output if first else b""
        may_be_cut = not first or first[0].rank in self.endangered
        if data != printed and not (may_be_cut and printed.startswith(data)):
            text = f"{name} printed {len(printed)} bytes, and its user got {len(data)} or others"
            self._world.fail(OUTPUT, text)

    def on_view(self, rank, update):
        self.views[rank] = update
        why = ", ".join(f"{cause} {ranks}" for cause, ranks in update.why.items())
        self._world.note(f"view {rank}", f"up {update.up or 'none'}" + (why and f"; {why}"))
        if unknown := update.up - update.resources.ranks:
            self._world.fail(VIEWS, f"rank {rank} sees {unknown} up, and does not know it")
