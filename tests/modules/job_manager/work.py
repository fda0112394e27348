"""Jobs for tests: how to submit them, hold them, and see what became of them."""

import os
import subprocess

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


def spawn(instance, *args, **options):
    """A `fluxres` command with binary pipes, to be used in a `with` block."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return _Command(["fluxres", *args], env=environment(**instance.env()), **pipes | options)


class _Command(subprocess.Popen):
    def __exit__(self, *details):
        self.kill()
        super().__exit__(*details)
