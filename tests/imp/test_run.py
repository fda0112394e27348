"""The root service runs the programs that root's files name, for the users that they name."""

import asyncio
import errno
import os

import pytest

from fluxres.imp import config
from fluxres.imp.client import run_as_root
from tests.errors import refused
from tests.imp.service import RootService, needs_root_service
from tests.instance import wait_for

pytestmark = needs_root_service

CONFIG = """
[run.prolog]
path = "{folder}/prolog"
allowed-users = ["root"]
allowed-environment = ["SITE_*"]
[run.epilog]
path = "{folder}/epilog.d"
allowed-users = ["root"]
[run.reboot]
path = "{folder}/prolog"
allowed-users = ["daemon"]
"""


@pytest.fixture(scope="module")
def service():
    with RootService(CONFIG) as service:
        yield service


def run(service, name="prolog", timeout_s=60, **env):
    return asyncio.run(run_as_root(service.socket, name, env=env, timeout_s=timeout_s))


def test_a_program_gets_only_the_allowed_variables(service):
    service.script("prolog", "env | grep -v ^PWD | sort; echo bad disk >&2; exit 3")
    outcome = run(service, FLUX_JOB_ID="7", SITE_A="b", OTHER="x", PATH="/tmp", HOME="/tmp")
    assert outcome.status == 3
    assert outcome.stdout.decode().splitlines() == [
        *("FLUX_JOB_ID=7", "FLUX_OWNER_USERID=0", "HOME=/root"),
        *("PATH=/usr/sbin:/usr/bin:/sbin:/bin", "SITE_A=b", "USER=root", "bad disk"),
    ]


def test_a_program_is_killed_at_its_time_limit_and_when_its_caller_leaves(service):
    service.script("prolog", "echo $$ >$SITE_PID.new; mv $SITE_PID.new $SITE_PID; exec sleep 600")
    pid_file = service.folder / "pid"
    assert run(service, timeout_s=0.2, SITE_PID="/dev/null/none").status is None

    async def leave():
        env = {"SITE_PID": str(pid_file)}
        task = asyncio.create_task(run_as_root(service.socket, "prolog", env=env, timeout_s=None))
        await asyncio.to_thread(wait_for, pid_file.exists)
        task.cancel()

    asyncio.run(leave())
    wait_for(lambda: not os.path.exists(f"/proc/{int(pid_file.read_text())}"))


@pytest.mark.parametrize(("trap", "grace_s"), [("echo tidy; exit", 60), ("", 0.2)])
def test_a_program_that_is_stopped_gets_sigterm_and_then_sigkill(service, tmp_path, trap, grace_s):
    service.script("prolog", f"trap '{trap}' TERM; sleep 600 & touch {tmp_path}/on; wait")

    async def stop_it():
        how = {"timeout_s": None, "grace_s": grace_s, "stop": asyncio.Event()}
        task = asyncio.create_task(run_as_root(service.socket, "prolog", env={}, **how))
        await asyncio.to_thread(wait_for, (tmp_path / "on").exists)
        how["stop"].set()
        return await task

    outcome = asyncio.run(stop_it())
    assert (outcome.status, outcome.outlasted_grace) == (None, not trap)
    assert (b"tidy" in outcome.stdout) == bool(trap)


def test_a_folders_programs_run_in_order_and_the_worst_counts(service, tmp_path):
    (service.folder / "epilog.d").mkdir(0o755)
    for name, status in [("b", 5), ("a", 2), ("c", 0), (".d", 9), ("e", 9)]:
        last = service.script(
            f"epilog.d/{name}", f"echo {name} | tee -a {tmp_path}/log; exit {status}"
        )
    last.chmod(0o644)
    for early, status, ran in [(False, 5, "abc"), (True, 2, "a")]:
        (tmp_path / "log").write_text("")
        how = {"timeout_s": 60, "exit_on_first_error": early}
        outcome = asyncio.run(run_as_root(service.socket, "epilog", env={}, **how))
        assert (outcome.status, (tmp_path / "log").read_text().split()) == (status, list(ran))
        assert outcome.stdout == (b"a\n" if early else b"b\n")
    last.chmod(0o777)
    with refused(errno.EPERM, "others than root may change"):
        run(service, "epilog")


@pytest.mark.parametrize("name", ["reboot", "nosuch", "/bin/true"])
def test_a_name_that_is_not_allowed_is_refused(service, name):
    with refused(errno.EPERM, "lets user 0 run"):
        run(service, name)


def test_a_user_whom_no_table_names_is_refused(service):
    os.seteuid(65534)
    try:
        with refused(errno.EPERM, "user 65534 is not in allowed-users"):
            run(service)
    finally:
        os.seteuid(0)


def test_a_program_that_others_may_change_is_refused(service):
    service.script("prolog", "true").chmod(0o775)
    with refused(errno.EPERM, "others than root may change"):
        run(service)


def test_a_path_is_trusted_only_if_all_the_way_to_it_is_roots(service):
    (theirs := service.folder / "theirs").mkdir()
    (theirs / "file").touch()
    (theirs / "back").symlink_to("/bin/true")
    (service.folder / "link").symlink_to("theirs/back")
    config.check_only_root_may_change(f"{service.folder}/link")
    os.chown(theirs, 65534, 0)
    for path in (theirs / "file", service.folder / "link", "/tmp"):
        with refused(errno.EPERM, "others than root"):
            config.check_only_root_may_change(str(path))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "allows nothing"),
        ("[exec\n", "imp.toml: not valid TOML: Expected"),
        ("socket =\xa0'/run/s'", "the character '.xa0'"),
        ("exec.allowed-users = ['no such']", "exec.allowed-users.0.: there is no such user"),
        ("exec.allowed-user = []", "exec.allowed-user: the root service has no such key"),
        ("run.a = {path = 'a', allowed-users = []}", "run.a.path: write the full path"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, error):
    (tmp_path / "imp.toml").write_text(text)
    with pytest.raises(ValueError, match=error):
        config.load(str(tmp_path))
