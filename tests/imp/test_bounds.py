"""What a guest's job inherits and leaves, and what it may cost the others."""

import contextlib
import errno
import pwd
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from fluxres.modules.job_manager import guest_jobs
from tests.errors import refused
from tests.imp.service import RootService, needs_root_service
from tests.imp.site import Site, munged, needs_munge, unix_users
from tests.instance import PATIENCE_S, wait_for
from tests.modules.job_manager.work import ended, jobspec, row, submit

pytestmark = needs_root_service

# A supervisor, on a node with so many processes that a search of /proc takes a while. Its job is a
# daemon that starts anew all the time, and that gives up by itself.
RESTLESS_JOB = """
import os, sys, time
from fluxres.imp import supervisor
from fluxres.process import cgroup, tree

tree.become_subreaper()
group, end = cgroup.Cgroup(), time.monotonic() + 20
try:
    group.limit_cpus([min(os.sched_getaffinity(0))])
except OSError:
    sys.exit(print("no cgroup"))
if not (first := os.fork()):
    group.join()
    while time.monotonic() < end and not os.fork():
        time.sleep(0.005)
    os._exit(0)
os.waitpid(first, 0)
every_pid = tree.every_pid
tree.every_pid = lambda: (every_pid(), time.sleep(0.2))[0]
print(supervisor.end_job(group, 0) and time.monotonic() < end)
group.remove()
"""


@pytest.fixture(scope="module")
def users():
    with unix_users("owner", "ann") as users:
        yield users


@pytest.fixture(scope="module")
def ann(users):
    return users[1]


@pytest.fixture(scope="module")
def site():
    with Site(pwd.getpwuid(0), "access.allow-guest-jobs=true") as site:
        yield site


def test_a_daemon_that_keeps_starting_anew_is_ended():
    argv = [sys.executable, "-c", RESTLESS_JOB]
    said = subprocess.check_output(argv, text=True, timeout=PATIENCE_S + 20).strip()
    if said == "no cgroup":
        pytest.skip("there is no cpuset")
    assert said == "True"


@needs_munge
def test_a_job_gets_no_file_that_the_root_service_was_started_with(users, tmp_path):
    owner, ann = users
    with munged() as munge, open(tmp_path / "roots", "w") as file:
        config = f'exec.allowed-users = ["{owner.pw_name}"]\nsign.munge.socket-path = "{munge}"'
        with RootService(config, [file.fileno()]) as service:
            conf = "access.allow-guest-jobs=true", f'exec.imp-socket="{service.socket}"'
            with Site(owner, *conf, munge_socket=munge) as site:
                listed = site.cli(ann, "run", "sh", "-c", "ls -l /proc/$PPID/fd /proc/$$/fd").stdout
    assert "/dev/null" in listed and file.name not in listed


def test_a_grace_period_is_no_way_around_a_time_limit(site, ann):
    with site.client(ann) as guest, site.client(site.owner) as owner:
        with refused(errno.EINVAL, "grace period may be 1m at most"):
            submit(guest, grace_s=61)
        for client, grace_s in [(guest, 60), (owner, 3600)]:
            assert ended(client, submit(client, grace_s=grace_s))[0] == "completed"


def test_a_job_has_a_limit_on_its_processes(site, ann):
    """The task reads the limit of its own cgroup, of version 1 or else 2."""
    script = """v1=$(sed -n 's,^[0-9]*:pids:,/pids,p' /proc/self/cgroup)
        cat /sys/fs/cgroup${v1:-$(sed -n 's/^0:://p' /proc/self/cgroup)}/pids.max; nproc"""
    said = site.cli(ann, "run", "sh", "-c", script).stdout
    if "guests to their processes" in site.cli(site.owner, "dmesg").stdout:
        pytest.skip("there is no pids controller")
    limit, cpus = map(int, said.split())
    assert limit == 4096 + 1024 * cpus


def test_the_folder_of_a_killed_shell_is_removed_with_its_users_rights(site, ann):
    """The task's parent is its own user's shell, and a check makes sure of that."""
    script = """cd $(grep -z ^/tmp/fluxres-job- /proc/$PPID/cmdline | tr -d '\\0') || exit
        mkdir own; ln -s $OLDPWD own/link; pwd; read go; [ -O /proc/$PPID ] && kill -9 $PPID"""
    for has_roots_file in (False, True):
        with site.spawn(ann, "run", "sh", "-c", script) as job:
            folder = Path(job.stdout.readline().strip())
            assert folder.name.startswith("fluxres-job-")
            if has_roots_file:
                (folder / "roots").mkdir(0o755)
                (folder / "roots/file").touch()
            assert "its shell died" in job.communicate("\n", PATIENCE_S)[1]
        wait_for(lambda gone=folder / "own" if has_roots_file else folder: not gone.exists())
    assert (folder / "roots/file").exists() and site.folder.exists()
    shutil.rmtree(folder)


def test_the_attempts_that_a_guests_jobs_may_make_are_charged(site, ann):
    with site.client(ann) as guest:
        for flag in ("retry", "requeue"):
            with refused(errno.EDQUOT, "a day to the job log"):
                submit(guest, cc="1-1000", urgency=0, **{flag: 500})
        assert ended(guest, submit(guest, retry=500))[0] == "completed"


def test_tags_that_stand_for_a_long_item_cost_the_broker_little(site, ann):
    """Each word of the command is within the limit of one template, and all are 128 MB."""
    spec = jobspec(name="{}" * 500)
    spec["tasks"][0]["command"] += ["{}" * 10] * 200
    with site.client(ann) as client:
        pid = client.rpc("attr.get", {"name": "broker.pid"})["value"]
        before = peak_kib(pid)
        job = client.rpc("job-manager.submit", {"jobspec": spec, "items": ["x" * 2**16]})["id"]
        assert "too long" in ended(client, job)[1]
        assert row(client, job)["name"] == "x" * 1024
    assert peak_kib(pid) - before < 64 * 1024


def peak_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


def test_a_path_whose_tags_stand_for_too_much_fails_its_job(site, ann):
    spec = jobspec()
    spec["attributes"]["system"].setdefault("fluxres", {})["output"] = "{}" * 100
    with site.client(ann) as client:
        job = client.rpc("job-manager.submit", {"jobspec": spec, "items": ["x" * 2**16]})["id"]
        assert "stand for over" in ended(client, job)[1]


def test_a_guest_may_not_requeue_a_job_for_ever():
    context = SimpleNamespace(config=None, clock=SimpleNamespace(monotonic=lambda: 0.0))
    guests = guest_jobs.GuestJobs(context, SimpleNamespace(on_ended=[], active={}))
    guest = SimpleNamespace(is_owner=False, userid=1, message=SimpleNamespace(payload=b""))
    young, old = (SimpleNamespace(id=1, attempts=[None] * count) for count in (999, 1000))
    guests.check_may_requeue(young, guest)
    guests.check_may_requeue(old, SimpleNamespace(is_owner=True))
    with refused(errno.EDQUOT, "has run 1000 times"):
        guests.check_may_requeue(old, guest)
    guests.charge(guest, guest_jobs.STORED_BYTES_PER_DAY - 5000)
    with refused(errno.EDQUOT, "a day to the job log"):
        guests.check_may_requeue(young, guest)


def test_the_open_waits_of_a_guest_are_bounded(site, ann):
    count = 2000
    with site.client(ann) as guest, site.client(site.owner) as owner:
        first = submit(owner, cc=f"1-{count}", urgency=0)
        request = {"id": first, "count": count}
        waits = [
            guest.stream("job-manager.wait", request)
            for _ in range(guest_jobs.MAX_FOLLOWED_JOBS // count)
        ]
        flux_list = {"attrs": [], "max_entries": 1}
        for topic, more in [
            ("job-manager.wait", request),
            ("job-manager.list", {}),
            ("job-list.list", flux_list),
        ]:
            with refused(errno.EAGAIN, "open listings and waits"):
                guest.stream(topic, more).next(PATIENCE_S)
        assert row(owner, first)["state"] == "queued"
        for wait in waits:
            wait.cancel()
        wait_for(lambda: may_list(guest))


def may_list(client):
    with contextlib.suppress(BlockingIOError):
        return client.rpc("job-list.list", {"attrs": [], "max_entries": 1})["jobs"]
