"""A second user reads all that guests may, and finds no command, argument or environment."""

import errno
import importlib
import json
import os
import pkgutil
import time
import urllib.request

import pytest

from fluxres import modules
from fluxres.broker import builtins
from fluxres.broker.handlers import Method
from fluxres.config.guests import config_for_guests
from fluxres.model.signature import cover
from fluxres.wire.jobio import pack_input
from tests.cluster.system import System
from tests.errors import refused
from tests.instance import PATIENCE_S, run, wait_for
from tests.modules.job_manager.work import ended, jobspec, rows
from tests.modules.pool.leasing import await_counts, pool
from tests.modules.resource.queries import events, reasons
from tests.shared import needs_flux

NOBODY, SECRET = 65534, "hunter2"
CONFIG = f"""
access.allow-guest-user = true
metrics = {{listen = 0, per-node = true}}
health.command = ["sh", "-c", "case $FLUX_URI in */n1/*) echo bad $0; exit 1; esac", "{SECRET}"]
pools.lic.size = 1
pools.lab = {{size = 1, provider = {{acquire = "echo $KEY; exit 1", env = {{KEY = "{SECRET}"}}}}}}
job-manager.prolog.command = ["true", "{SECRET}"]
exec.job-shell = "{SECRET}"
policy.jobspec.defaults.system.queue = "batch"
queues.batch.policy.jobspec.defaults.system = {{duration = "1h", environment.KEY = "{SECRET}"}}
"""
# What a guest may read, with a request for each. A method that is opened must be added here.
REQUESTS = {
    "attr.get": {"name": "rundir"},
    "attr.list": {},
    "config.get": {},
    "exec.cpus": {},
    "module.list": {},
    "overlay.status": {},
    "overlay.health": {},
    "overlay.topology": {"rank": 0},
    "groups.get": {"name": "broker.online"},
    "state-machine.get": {},
    "state-machine.wait": {},
    "metrics.stats-get": {},
    "pool.list": {},
    "pool.watch": {},
    "job-manager.allocated": {},
    "job-manager.list": {"all": True},
    "job-manager.queue-status": {},
    "job-manager.queue-describe": {},
    "job-manager.priority": {"id": 3},
    "job-manager.sched-status": {},
    "job-manager.stats-get": {},
    "job-manager.wait": {"id": 1},
    "job-manager.watch": {},
    "job-manager.watch-queues": {},
    "job-manager.usage": {},
    "job-manager.alloc-query": {},
    "job-manager.history.get": {"slice": "[:]"},
    "job-manager.queue-list": {},
    "job-list.job-stats": {},
    "job-list.list": {"attrs": ["all"], "max_entries": 0},
    "job-list.list-attrs": {},
    "job-list.list-id": {"id": 1, "attrs": ["all"]},
    "resource.acquire": {},
    "resource.groups": {},
    "resource.roll-watch": {},
    "resource.discover": {},
    "resource.explain": {"targets": "0-1"},
    "resource.graph": {},
    "resource.health": {},
    "resource.history": {"targets": "0-1"},
    "resource.journal": {},
    "resource.maintenance-list": {},
    "resource.monitor": {},
    "resource.pools": {},
    "resource.report": {},
    "resource.reservation-list": {},
    "resource.sched-status": {},
    "resource.status": {},
    "resource.status-at": {"time": time.time},
    "resource.summary": {},
}
# What a guest may do to their own jobs only. Job 2 runs, and is the owner's.
OWN_JOBS_ONLY = {
    "job-info.eventlog-watch": {"id": 2, "path": "eventlog"},
    "job-info.lookup": {"id": 2, "keys": ["J"]},
    "job-info.update-watch": {"id": 2, "key": "jobspec"},
    "exec.close-input": {"key": [2, 0.0], "tasks": "0"},
    "exec.input-mark": {"key": [2, 0.0]},
    "exec.output": {"key": [2, 0.0]},
    "exec.resize": {"key": [2, 0.0], "rows": 1, "columns": 1},
    "job-ingest.submit": {"J": cover(b"{}", 0, "none") + ".none", "urgency": 16, "flags": 0},
    "job-manager.attach": {"id": 2},
    "job-manager.cancel": {"ids": [2]},
    "job-manager.eventlog": {"id": 2},
    "job-manager.give-back": {"id": 2, "ranks": "1"},
    "job-manager.launch": {"id": 2, "command": ["true"], "environment": {}},
    "job-manager.lookup": {"id": 2},
    "job-manager.release": {"id": 2},
    "job-manager.submit": {"jobspec": jobspec(after=["afterany:2"])},
    "job-manager.update": {"id": 2, "updates": {"attributes.system.job.name": "mine"}},
    "job-manager.urgency": {"id": 2, "urgency": 0},
    "job-manager.kill": {"id": 2, "signum": 9},
    "job-manager.killall": {"userid": 0, "signum": 9},
    "job-manager.memo": {"id": 2, "memo": {"uri": "local:///mine"}},
    "job-manager.raise": {"id": 2, "type": "cancel", "severity": 0},
    "job-manager.raiseall": {"userid": -1, "states": 62, "type": "cancel", "severity": 0},
    "job-manager.requeue": {"id": 2},
    "job-manager.stdin": {"id": 2, "data": ""},
    "job-shell.*.pty": {"type": "attach"},
    "job-shell.*.stdin": {"stream": "stdin", "rank": "all", "eof": True},
}

as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")


@pytest.fixture(scope="module")
def site():
    """A check, a provider and a job have failed, each repeating the secret. Others run or wait."""
    with System(2, CONFIG) as site:
        site.start(0, 1)
        site.folder.chmod(0o711)
        owner = site.client()
        site.cli("submit", f"/no/{SECRET}")
        assert ended(owner, 1)[0] == "failed"
        (program := site.folder / SECRET).write_text("#!/bin/sh\nexec sleep 600\n")
        program.chmod(0o755)
        site.cli("submit", program)
        site.cli("submit", "--job-name", "fit", "--pool", "lab", "true")
        site.spawn("pool", "hold", "lic", f"./{SECRET}")
        await_counts(owner, "lic", held=1)
        wait_for(lambda: SECRET in pool(owner, "lab").get("error", "") and reasons(owner))
        wait_for(lambda: rows(owner)[1]["state"] == "running")
        site.cli("resource", "roll", "1", "--", f"/no/{SECRET}", check=False)
        site.config.write_text(site.config.read_text().replace("job-shell", "imp"))
        owner.rpc("config.reload")
        yield site
        owner.rpc("job-manager.cancel", {"all": True})


def guest_at(site, rank):
    os.seteuid(NOBODY)
    try:
        return site.client(rank)
    finally:
        os.seteuid(0)


def answer(client, topic):
    request = {key: v() if callable(v) else v for key, v in REQUESTS[topic].items()}
    if topic == "resource.journal":
        return json.dumps(events(client))
    with client.stream(topic, request) as responses:
        return json.dumps(responses.next(PATIENCE_S))


def test_every_method_that_is_open_to_guests_is_tried():
    topics = set()
    for package in (builtins, modules):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            service = found.name.split(".")[2]
            for kind in vars(importlib.import_module(found.name)).values():
                if isinstance(kind, type) and kind.__module__ == found.name:
                    marked = (getattr(member, "method", None) for member in vars(kind).values())
                    topics |= {m.topic(service) for m in marked if type(m) is Method and m.guests}
    assert topics - REQUESTS.keys() - OWN_JOBS_ONLY.keys() == {
        "event.subscribe",
        "event.unsubscribe",
        "job_exec.input",  # Its payload is not JSON.
    }


@as_root
@pytest.mark.parametrize("rank", [0, 1])
def test_only_the_owner_reads_the_secret(site, rank):
    def showing(client):
        return {topic.partition(".")[2] for topic in REQUESTS if SECRET in answer(client, topic)}

    assert showing(guest_at(site, rank)) == set()
    assert showing(site.client(rank)) == {
        *("get", "list", "list-id", "watch", "wait", "explain", "health", "history", "journal"),
        *("report", "roll-watch", "status", "status-at"),
    }


@as_root
def test_a_guest_cannot_read_or_change_the_job_of_another(site):
    guest = guest_at(site, 1)
    for topic, request in OWN_JOBS_ONLY.items():
        with refused(errno.EPERM, "another user's|their own|not by you"):
            guest.stream(topic.replace("*", "2"), request).next(PATIENCE_S)
    with refused(errno.EPERM, "another user's"):
        guest.rpc_raw("exec.input", pack_input((2, 0.0), 0, b"a"))


@as_root
def test_guests_still_learn_what_is_wrong(site):
    guest = guest_at(site, 1)
    assert reasons(guest) == {"1": "health check"}
    assert guest.rpc("resource.health")["failing"] == "1"
    assert pool(guest, "lab")["error"] == "it is failing: only the owner may read why"
    assert [(row["name"], row["reason"]) for row in rows(guest)[1:]] == [
        ("", ""),
        ("fit", "waits for pool lab=1"),
    ]
    with refused(errno.EPERM, "guests may only read"):
        guest.stream("broker.dmesg").next()


@as_root
@needs_flux
def test_stock_flux_lists_resources_and_queues_for_a_guest(site):
    # It becomes a guest only to connect, since its own files may be closed to other users.
    script = f"""
import flux, os, runpy, sys
real = flux.Flux
def connect(*args):
    os.seteuid({NOBODY})
    try:
        return real(*args)
    finally:
        os.seteuid(0)
assert "exec" not in connect().rpc("config.get").get()
flux.Flux, sys.argv = connect, ["flux-resource", "list", "-no", "{{state}} {{queue}} {{nodelist}}"]
paths = (folder + "/flux-resource.py" for folder in os.environ["FLUX_EXEC_PATH"].split(":"))
runpy.run_path(next(filter(os.path.exists, paths)), run_name="__main__")
"""
    listed = run("flux", "python", "-c", script, env={"FLUX_URI": site.uri_of(1)}).stdout
    assert "down batch n1" in listed


@as_root
def test_metrics_have_no_output_of_a_check(site):
    (url,) = site.client().rpc("metrics.stats-get")["urls"]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        page = response.read().decode()
    assert 'reason="health check"' in page and SECRET not in page


def test_a_key_is_hidden_unless_it_is_listed():
    queue = {"requires": ["gpu"], "policy": {"limits": {"duration": "1h"}}}
    config = {
        "new-table": {"key": SECRET},
        "queues": {"gpu": queue | {"command": SECRET, "parent": {"key": SECRET}}, "odd": SECRET},
        "resource": {"config": [{"hosts": "n0", "new": SECRET}], "new": SECRET},
        "health": {"command": [SECRET], "period": "1m"},
    }
    assert config_for_guests(config) == {
        "queues": {"gpu": queue},
        "resource": {"config": [{"hosts": "n0"}]},
        "health": {"period": "1m"},
    }
