"""A shared instance for tests: real Unix users, a munged and a root service of their own."""

import contextlib
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from fluxres.client import Client
from tests.imp.installed import pythonpath
from tests.imp.service import PYTHON, RootService
from tests.instance import PATIENCE_S, wait_for

needs_munge = pytest.mark.skipif(not shutil.which("munged"), reason="munged is not on PATH")


@contextlib.contextmanager
def unix_users(*names):
    """The last two share a group besides their own. All are removed afterwards."""
    prefix = f"fluxres-t{os.getpid()}"
    with contextlib.ExitStack() as stack:
        subprocess.run(["groupadd", f"{prefix}-lab"], check=True)
        stack.callback(subprocess.run, ["groupdel", f"{prefix}-lab"])
        for name in names:
            groups = ["-G", f"{prefix}-lab"] if name in names[-2:] else []
            subprocess.run(["useradd", "-M", "-l", *groups, f"{prefix}-{name}"], check=True)
            stack.callback(subprocess.run, ["userdel", "-f", f"{prefix}-{name}"])
        yield [pwd.getpwnam(f"{prefix}-{name}") for name in names]


@contextlib.contextmanager
def munged():
    """Yields its socket."""
    with tempfile.TemporaryDirectory(prefix="munge-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        Path(folder, "key").touch(0o600)
        Path(folder, "key").write_bytes(os.urandom(64))
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        flags = [f"--{flag}={folder}/{name}" for flag, name in files.items()]
        with subprocess.Popen(["munged", "-F", *flags], stderr=subprocess.DEVNULL) as daemon:
            try:
                wait_for(Path(folder, "pid").exists)
                yield f"{folder}/socket"
            finally:
                daemon.terminate()


def root_service(owner, munge_socket):
    return RootService(
        f'exec.allowed-users = ["{owner.pw_name}"]\nsign.munge.socket-path = "{munge_socket}"\n'
    )


@contextlib.contextmanager
def acting_as(user):
    """Enough for a socket's peer, and so for a broker, the root service and munged."""
    os.seteuid(user.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)


class Site:
    """An instance of two ranks that `owner` has started. Use it with `with`."""

    def __init__(self, owner, *conf, munge_socket=""):
        self.owner, self.uri, self._munge_socket = owner, "", munge_socket
        self.folder = Path(tempfile.mkdtemp(prefix="fluxres-site-", dir="/tmp"))
        self.folder.chmod(0o1777)
        flags = [f"--conf={key}" for key in ("access.allow-guest-user=true", *conf)]
        self._process = self.spawn(owner, "start", "--size=2", *flags, stderr=None)
        self.uri = self._process.stdout.readline().removeprefix("FLUXRES_URI=").strip()
        assert self.uri

    def spawn(self, user, *args, stderr=subprocess.PIPE):
        env = {"PYTHONPATH": pythonpath(), "PATH": "/usr/bin:/bin", "FLUXRES_URI": self.uri}
        return subprocess.Popen(
            [PYTHON, "-m", "fluxres", *map(str, args)],
            env={k: v for k, v in env.items() if v} | {"FLUXRES_MUNGE_SOCKET": self._munge_socket},
            cwd=self.folder,
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=[],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def cli(self, user, *args, input="", check=True):
        with self.spawn(user, *args) as process:
            try:
                output = process.communicate(input, PATIENCE_S)
            finally:
                process.kill()
        assert not check or process.returncode == 0, output
        return subprocess.CompletedProcess(args, process.returncode, *output)

    def client(self, user):
        with acting_as(user):
            return Client(self.uri)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._process:
            self._process.terminate()
        shutil.rmtree(self.folder)
