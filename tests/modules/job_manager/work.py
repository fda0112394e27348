"""Jobs for tests: how to submit them, hold them, and see what became of them."""

import fcntl
import os
import subprocess
from pathlib import Path

from fluxres.model.jobspec import Demand, Dependency, Jobspec, encode_jobspec
from tests.instance import PATIENCE_S, environment, wait_for


def nodes(hosts="n0", cores="0-3", **more):
    """Flags for `fluxres start` that configure these hosts."""
    keys = {"hosts": hosts, "cores": cores} | more
    entry = ", ".join(f'{key}="{value}"' for key, value in keys.items())
    return "--conf", f"resource.config=[{{{entry}}}]"


def jobspec(script="true", *, cwd="/", after=(), **more):
    """`more` are fields of a Demand or a Jobspec. `after` has words such as afterok:1."""
    demand = Demand(**{key: more.pop(key) for key in Demand._fields if key in more})
    more.setdefault("environment", {"PATH": os.environ["PATH"]})
    more["dependencies"] = tuple(Dependency(*word.split(":")) for word in after)
    return encode_jobspec(Jobspec(demand, ("sh", "-c", script), demand.slots, cwd=str(cwd), **more))


def submit(client, script="true", *, cc="", urgency=16, **spec):
    """The id of the first job."""
    request = {"jobspec": jobspec(script, **spec), "cc": cc, "urgency": urgency}
    return client.rpc("job-manager.submit", request, timeout_s=PATIENCE_S)["id"]


def rows(client):
    return [
        row for page in client.stream("job-manager.list", {"all": True}) for row in page["jobs"]
    ]


def row(client, id_):
    [page] = client.stream("job-manager.list", {"ids": [id_]})
    return page["jobs"][0]


def states(client):
    return [row["state"] for row in rows(client)]


def ended(client, id_):
    """Wait for the job's end, and return its state and reason."""
    last = client.stream("job-manager.wait", {"id": id_}).next(PATIENCE_S)["jobs"][0]
    return last["state"], last["reason"]


def events(client, id_):
    return [
        e for page in client.stream("job-manager.eventlog", {"id": id_}) for e in page["events"]
    ]


def event_names(client, id_):
    return [event["name"] for event in events(client, id_)]


def await_all(client):
    wait_for(lambda: not client.rpc("job-manager.stats-get")["active_jobs"])
    return rows(client)


def scheduler(client):
    return client.rpc("job-manager.sched-status")


def numbers(path):
    """The numbers that jobs have appended to this file so far."""
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def spawn(instance, *args, **options):
    """A `fluxres` command with binary pipes, to be used in a `with` block."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return _Command(["fluxres", *args], env=environment(**instance.env()), **pipes | options)


class _Command(subprocess.Popen):
    def __exit__(self, *details):
        self.kill()
        super().__exit__(*details)


class Gate:
    """A task that runs `script` notes its pid, and then waits until the gate is opened."""

    def __init__(self, folder):
        self._pids, lock = folder / "gate.pids", folder / "gate.lock"
        self._lock = lock.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.script = f"echo $$ >>{self._pids}; flock -s {lock} true"

    @property
    def pids(self):
        return numbers(self._pids)

    def await_tasks(self, count=1):
        wait_for(lambda: len(self.pids) >= count)
        return self.pids

    def open(self):
        self._lock.close()
