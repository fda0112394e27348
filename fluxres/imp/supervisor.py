"""Starts one job's shell as the job's user, and stays until nothing of the job is left.

The user can do what they like to their own shell. So this process, which they cannot touch, holds
the job's cgroup, kills its processes, and says when they are dead.
"""

import contextlib
import errno
import os
import pwd
import select
import shutil
import signal
import socket
import sys
import tempfile
from functools import partial

import fluxres
from fluxres.imp import protocol
from fluxres.model.document import Field
from fluxres.model.errors import describe
from fluxres.process import cgroup, tree

_SHELL_BYTES = 64 * 2**20  # The shell is in the job's cgroup, whose limit is higher by this much.
_GRACE_S = 2.0  # For the processes of a shell that has died.
_PROCESSES, _PROCESSES_PER_CPU = 4096, 1024  # A job may have the sum, with its threads.
_BOOTSTRAP = (
    "import sys; sys.path += sys.argv[4:]; "
    "from fluxres.modules.job_exec.guest import main; main(*map(int, sys.argv[1:3]), sys.argv[3])"
)


def user_of(uid: int, min_uid: int) -> pwd.struct_passwd:
    if not max(1, min_uid) <= uid < 2**32 - 1:
        raise OSError(errno.EPERM, f"no job runs as user {uid}: see exec.min-uid")
    try:
        return pwd.getpwuid(uid)
    except KeyError:
        raise OSError(errno.EPERM, f"this node has no user {uid}") from None


def supervise(
    connection: socket.socket, user: pwd.struct_passwd, signed: bytes, limits: Field
) -> None:
    """`signed` is the payload of a verified request.

    This process must have no child yet, and must exit afterwards.
    """
    tree.become_subreaper()
    for number in tree.ENDING_SIGNALS:  # It must not die before the job does.
        signal.signal(number, lambda *_: None)
    folder = tempfile.mkdtemp(prefix="fluxres-job-", dir="/tmp")
    try:
        os.chown(folder, user.pw_uid, user.pw_gid)
        _run_job(connection, user, signed, limits, folder)
    finally:
        _remove_as(user, folder)


def _remove_as(user: pwd.struct_passwd, folder: str) -> None:
    """Remove the folder of a shell that could not, with no more rights than its user has.

    Only the effective ids change, so the user still cannot signal this process.
    """
    os.setgroups([])
    os.setegid(user.pw_gid)
    os.seteuid(user.pw_uid)
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)


def _run_job(
    connection: socket.socket, user: pwd.struct_passwd, signed: bytes, limits: Field, folder: str
) -> None:
    group, signals, grace_s = cgroup.Cgroup(), tree.sigchld_fd(), 0.0
    try:
        warnings = _confine(group, limits)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            protocol.send(connection, {"warnings": warnings}, [ours.fileno()])
            shell = tree.fork(
                partial(_become_shell, connection, group, user, theirs, signed, folder)
            )
        grace_s = _wait(shell, connection, signals)
    finally:
        verdict = {"all_dead": end_job(group, grace_s), "ran_out": group.ran_out()}
        group.remove()
    protocol.send(connection, verdict)


def end_job(group: cgroup.Cgroup, grace_s: float) -> bool:
    """Returns whether nothing is left. The job may have no cgroup."""
    tree.kill_descendants(grace_s=grace_s, give_up_s=0)
    group.kill()  # A process that keeps forking anew is faster than a search of /proc.
    tree.kill_descendants()
    return not tree.has_children()


def _confine(group: cgroup.Cgroup, limits: Field) -> list[str]:
    """Returns what could not be had."""
    memory_bytes = limits.get("memory_bytes", 0).count()
    cpus = [cpu.count() for cpu in limits.get("cpus", []).items()]
    devices = [os.path.normpath(path.text()) for path in limits.get("hidden", []).items()]
    if not all(path.startswith("/dev/") for path in devices):
        limits.fail("only devices can be hidden")
    warnings, processes = [], _PROCESSES + _PROCESSES_PER_CPU * len(cpus)
    for what, is_wanted, apply in [
        ("memory", memory_bytes, partial(group.limit_memory, memory_bytes + _SHELL_BYTES)),
        ("cores", cpus, partial(group.limit_cpus, cpus)),
        ("GPUs", devices, partial(group.hide_devices, devices)),
        ("processes", processes, partial(group.limit_processes, processes)),
    ]:
        try:
            if is_wanted:
                apply()
        except OSError as error:
            warnings.append(f"no cgroup keeps guests to their {what} ({describe(error)})")
    return warnings


def _become_shell(
    connection: socket.socket,
    group: cgroup.Cgroup,
    user: pwd.struct_passwd,
    channel: socket.socket,
    signed: bytes,
    folder: str,
) -> int:
    try:
        os.setsid()
        os.chdir("/")
        group.join()
        _close_all_at_exec()
        os.initgroups(user.pw_name, user.pw_gid)
        os.setresgid(user.pw_gid, user.pw_gid, user.pw_gid)
        os.setresuid(user.pw_uid, user.pw_uid, user.pw_uid)
        # The shell inherits the channel, the request and /dev/null.
        with open(request := tree.memory_file("request"), "wb", closefd=False) as file:
            file.write(signed)
        null = os.open(os.devnull, os.O_RDWR)
        for fd in range(3):
            os.dup2(null, fd)
        channel.set_inheritable(True)
        os.set_inheritable(request, True)
        paths = [os.path.dirname(fluxres.__path__[0]), *filter(os.path.isabs, sys.path)]
        words = ["-ISXutf8", "-c", _BOOTSTRAP, str(channel.fileno()), str(request), folder, *paths]
        environment = {"HOME": user.pw_dir, "USER": user.pw_name, "PATH": "/usr/bin:/bin"}
        os.execve(sys.executable, [sys.executable, *words], environment)
    except OSError as error:
        text = f"cannot start a shell as {user.pw_name}: {describe(error)}"
        protocol.send(connection, {"errno": error.errno, "error": text})
    return 1


def _close_all_at_exec() -> None:
    """Python sees to its own descriptors, but not to those that the service was started with."""
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # One was the listing's own.
            os.set_inheritable(int(name), False)


def _wait(shell: int, connection: socket.socket, signals: int) -> float:
    """Wait until the shell has ended or the client has hung up. Returns the grace for the rest."""
    while True:
        with contextlib.suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                if change[0] == shell and not os.WIFSTOPPED(change[1]):
                    return _GRACE_S
                if change[0] == shell:
                    os.kill(shell, signal.SIGCONT)
                if select.select([connection], [], [], 0)[0]:  # The job may keep this loop busy.
                    return 0.0
        if select.select([connection.fileno(), signals], [], [])[0] != [signals]:
            return 0.0
        os.read(signals, 4096)
