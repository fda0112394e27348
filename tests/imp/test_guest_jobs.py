"""Guests' jobs run as the guest: through the root service, and in an instance that runs as root."""

import contextlib
import copy
import errno
import json
import os
import pwd
import socket
from pathlib import Path

import pytest

from fluxres.imp import protocol, signatures
from fluxres.model.shell_options import GUEST_OUTPUT_LIMIT_BYTES
from fluxres.model.signature import SignedJobs, cover, pack_jobs
from fluxres.modules.job_manager.guest_jobs import MAX_ACTIVE_JOBS
from tests.errors import refused
from tests.imp.service import PYTHON, needs_root_service
from tests.imp.site import Site, acting_as, munged, needs_munge, root_service, unix_users
from tests.instance import PATIENCE_S, wait_for
from tests.modules.job_manager.work import ended, jobspec, row, rows

pytestmark = [needs_root_service, needs_munge]
ROOT = pwd.getpwuid(0)


@pytest.fixture(scope="module")
def users():
    with unix_users("owner", "ann", "bob") as users:
        yield users


@pytest.fixture(scope="module")
def ann(users):
    return users[1]


@pytest.fixture(scope="module")
def munge():
    with munged() as path, pytest.MonkeyPatch.context() as patch:
        patch.setenv(signatures.SOCKET_VARIABLE, path)
        yield path


@pytest.fixture(scope="module")
def service(users, munge):
    with root_service(users[0], munge) as service:
        yield service


@pytest.fixture(scope="module")
def site(users, munge, service):
    conf = "access.allow-guest-jobs=true", f'exec.imp-socket="{service.socket}"'
    with Site(users[0], *conf, munge_socket=munge) as site:
        yield site


def signed_by(user, spec, cc="", items=None):
    with acting_as(user):
        return signatures.sign(pack_jobs(SignedJobs(spec, cc, items)))


def submit(client, user, script, **more):
    request = {"jobspec": {}, "signed": signed_by(user, jobspec(script))} | more
    return client.rpc("job-manager.submit", request)["id"]


def test_a_job_has_its_users_ids_groups_input_and_output(site, ann):
    result = site.cli(ann, "run", "-N2", "sh", "-c", "id -un; id -Gn; cat", input="in\n")
    groups = f"{ann.pw_name} {ann.pw_name.replace('ann', 'lab')}"
    assert sorted(result.stdout.splitlines()) == sorted([ann.pw_name, groups, "in"] * 2)


def test_files_are_opened_as_the_user(site, ann):
    job = site.cli(ann, "submit", "--cc=3", "--output=out.{cc}", "echo", "{cc}").stdout.strip()
    assert site.cli(ann, "job", "attach", job).stdout == "3\n"
    assert (site.folder / "out.3").stat().st_uid == ann.pw_uid
    (private := site.folder / "private").touch(0o600)
    os.chown(private, site.owner.pw_uid, 0)
    for flag in ("--output", "--input"):
        result = site.cli(ann, "run", f"{flag}={private}", "cat", check=False)
        assert result.returncode and "Permission denied" in result.stderr


def test_only_its_user_and_the_owner_reach_a_job(site, users):
    owner, ann, bob = (site.client(user) for user in users)
    with owner, ann, bob:
        job = submit(ann, users[1], "echo hello; exec sleep 600", keep=True)
        tasks = wait_for(lambda: ann.rpc("job-manager.lookup", {"id": job})["tasks"])
        output = {"key": tasks["key"]}
        for reader in (ann, owner):
            with reader.stream_raw("exec.output", output, rank=tasks["rank"]) as stream:
                assert stream.next(PATIENCE_S).endswith(b"hello\n")
        with refused(errno.EPERM, "another user's"):
            bob.stream_raw("exec.output", output, rank=tasks["rank"]).next(PATIENCE_S)
        with refused(errno.EPERM, "another user's"):
            bob.rpc("job-manager.cancel", {"ids": [job]})
        assert bob.rpc("job-manager.cancel", {"all": True}) == {"count": 0}
        assert (row(ann, job)["name"], row(bob, job)["name"]) == ("sh", "")
        ann.rpc("job-manager.update", {"id": job, "updates": {"attributes.system.duration": 999}})
        with refused(errno.EPERM, "only the owner may give more time"):
            ann.rpc("job-manager.update", {"id": job, "updates": {"attributes.system.duration": 0}})
        ann.rpc("job-manager.kill", {"id": job, "signum": 9})
        assert ended(ann, job) == ("failed", "exit status 137 (signal 9)")


def test_what_a_killed_shell_leaves_is_ended(site, ann):
    """The task's parent is its own user's shell, and a check makes sure of that."""
    script = "setsid sleep 600 & echo $! >pid; [ -O /proc/$PPID ] && kill -9 $PPID; sleep 600"
    result = site.cli(ann, "run", "sh", "-c", script, check=False)
    assert result.returncode == 137 and "its shell died" in result.stderr
    assert not Path(f"/proc/{int((site.folder / 'pid').read_text())}").exists()


def test_a_job_cannot_leave_its_cores(site, ann):
    program = "import os; os.sched_setaffinity(0, range(1024)); print(len(os.sched_getaffinity(0)))"
    cpus = int(site.cli(ann, "run", "-o", "cpu-affinity=off", PYTHON, "-c", program).stdout)
    if "no cgroup keeps" in site.cli(site.owner, "dmesg").stdout or os.cpu_count() < 2:
        pytest.skip("there is no cpuset, or nowhere else to go")
    assert cpus < os.cpu_count()


def test_a_request_in_the_form_of_flux_security_runs(site, ann):
    spec = jobspec("echo $FLUX_JOB_CC $(id -u)")
    spec["attributes"]["system"].setdefault("environment", {})["FLUX_JOB_CC"] = "4"
    with acting_as(ann):
        signed = signatures.sign(json.dumps(spec).encode())
    with site.client(ann) as client:
        job = client.rpc("job-ingest.submit", {"J": signed, "urgency": 16, "flags": 0})["id"]
    assert site.cli(ann, "job", "attach", job).stdout == f"4 {ann.pw_uid}\n"


def test_kept_output_has_a_limit(site, ann):
    with site.client(ann) as client:
        job = submit(client, ann, f"head -c {GUEST_OUTPUT_LIMIT_BYTES + 5} /dev/zero", keep=True)
    result = site.cli(ann, "job", "attach", job)
    assert len(result.stdout) == GUEST_OUTPUT_LIMIT_BYTES and "5 bytes truncated" in result.stderr


def test_a_job_outlives_a_restart_of_the_root_service(site, service, ann):
    with site.spawn(ann, "run", "cat") as job:
        print("a", file=job.stdin, flush=True)
        assert job.stdout.readline() == "a\n"
        service.stop()
        assert "Start 'fluxres imp'" in site.cli(ann, "run", "true", check=False).stderr
        service.start()
        assert job.communicate("b\n", PATIENCE_S) == ("b\n", "")


def test_a_job_outlives_a_restart_of_its_broker(site, users, service, ann):
    (site.folder / "system.toml").write_text(
        f"access.allow-guest-user = true\naccess.allow-guest-jobs = true\n"
        f'exec.imp-socket = "{service.socket}"\nbootstrap.hosts = [{{host = "n0"}}]\n'
    )
    flags = "--config=system.toml", "--host=n0", "--rundir=run", "--statedir=state"
    system = copy.copy(site)
    with contextlib.ExitStack() as stack:

        def start():
            broker = stack.enter_context(site.spawn(users[0], "broker", *flags, stderr=None))
            stack.callback(broker.terminate)
            system.uri = broker.stdout.readline().removeprefix("FLUXRES_URI=").strip()
            return broker

        broker = start()
        job = stack.enter_context(system.spawn(ann, "run", "cat"))
        stack.callback(job.kill)
        print("a", file=job.stdin, flush=True)
        assert job.stdout.readline() == "a\n"
        broker.kill()
        broker.wait()
        start()
        assert (job.communicate("b\n", PATIENCE_S), job.returncode) == (("b\n", ""), 0)


def test_a_guest_is_refused_more_than_their_share(site, users):
    with site.client(ann := users[1]) as client:
        with refused(errno.EPERM, "must be signed"):
            client.rpc("job-manager.submit", {"jobspec": jobspec()})
        with refused(errno.EPERM, "not by you"):
            submit(client, users[2], "true")
        with refused(errno.EPERM, "urgency above 16"):
            submit(client, ann, "true", urgency=17)
        with refused(errno.EDQUOT, "a guest may have"):
            submit(client, ann, "", signed=signed_by(ann, jobspec(), f"0-{MAX_ACTIVE_JOBS}"))
    with site.client(ROOT) as client, refused(errno.EPERM, "no guest's job runs as root"):
        submit(client, ROOT, "true")


def test_the_root_service_starts_only_what_a_user_has_signed(service, users):
    def ask(caller, text):
        with socket.socket(socket.AF_UNIX) as connection:
            with acting_as(caller):
                connection.connect(service.socket)
            with connection.makefile("rb") as lines:
                protocol.decode_answer(lines.readline())
                protocol.send(connection, {"shell": text})
                return protocol.decode_answer(lines.readline())

    owner, ann, bob = users
    good = signed_by(ann, jobspec())
    payload, signature = json.dumps(jobspec("id")).encode(), good.rpartition(".")[2]
    assert ask(owner, good) == {"warnings": []}
    for caller, text, error in [
        (bob, good, "not in allowed-users"),
        (owner, f"{cover(payload, ann.pw_uid, 'munge')}.{signature}", "changed after"),
        (owner, f"{cover(payload, ann.pw_uid, 'none')}.none", "not signed with MUNGE"),
        (owner, f"{cover(payload, ann.pw_uid, 'munge')}.MUNGE:abc:", "MUNGE: "),
        (owner, signed_by(ROOT, jobspec()), "no job runs as user 0"),
    ]:
        with refused(errno.EPERM, error):
            ask(caller, text)


def test_a_signature_must_be_its_users_and_fresh(munge, users, monkeypatch):
    with refused(errno.EPERM, "older than"):
        signatures.verify(signed_by(users[1], jobspec()), munge, -5)
    monkeypatch.setattr(signatures, "cover", lambda data, _, how: cover(data, users[2].pw_uid, how))
    with refused(errno.EPERM, "is signed by user"):
        signatures.verify(signed_by(users[1], jobspec()), munge, 60)


def test_an_instance_of_root_needs_no_service_and_private_mode_hides_the_jobs_of_others(users):
    _, ann, bob = users
    conf = 'exec.imp="/usr/libexec/flux/flux-imp"', "access.private-mode=true"
    with Site(ROOT, *conf) as site, site.client(ann) as own, site.client(bob) as other:
        assert site.cli(ann, "run", "-N2", "id", "-un").stdout == f"{ann.pw_name}\n" * 2
        assert [job["id"] for job in rows(own)] == [1] and rows(other) == []
        assert other.rpc("job-list.list", {"attrs": [], "max_entries": 0})["jobs"] == []
        assert [c.rpc("job-manager.usage")["total"]["jobs"] for c in (own, other)] == [1, 0]
        assert other.stream("job-manager.watch-queues").next(PATIENCE_S) == {"queues": []}
        for topic, more in [("list", {"ids": [1]}), ("wait", {"id": 1}), ("lookup", {"id": 1})]:
            with refused(errno.ENOENT, "no job 1"):
                other.stream(f"job-manager.{topic}", more).next(PATIENCE_S)
