"""The root service's socket. Each request is served by a process of its own.

That process outlives the service, so a restart of the service harms no job.
"""

import asyncio
import contextlib
import errno
import fnmatch
import json
import os
import re
import signal
import socket
import struct
import sys
from functools import partial
from typing import NoReturn

from fluxres.imp import protocol, signatures, supervisor
from fluxres.imp.config import Config, Program, check_only_root_may_change
from fluxres.model.document import Field
from fluxres.model.errors import describe, inert, quote
from fluxres.process import cgroup, tree
from fluxres.process.run import Outcome, run_command

_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid.
_REQUEST_S = 30.0
_MAX_REQUEST_BYTES = protocol.MAX_SIGNED_BYTES + 2**16
_ALWAYS_ALLOWED = ("FLUX_JOB_ID", "FLUX_JOB_USERID")
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "USER": "root"}


def _log(text: str) -> None:
    with contextlib.suppress(OSError):
        print(f"fluxres imp: {inert(text)}", file=sys.stderr, flush=True)


def listen(path: str) -> socket.socket:
    """Anybody may connect. Who is served is decided by the kernel's word on the peer."""
    for code in (sys.executable, os.path.abspath(__file__)):
        check_only_root_may_change(code)
    os.umask(0o022)
    os.makedirs(folder := os.path.dirname(path), exist_ok=True)
    check_only_root_may_change(folder)
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(FileNotFoundError):
        if probe.connect_ex(path) == 0:
            raise OSError(errno.EADDRINUSE, f"a root service listens at {path} already: stop it")
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    os.chmod(path, 0o666)
    listener.listen(socket.SOMAXCONN)
    return listener


def serve(listener: socket.socket, config: Config) -> NoReturn:
    os.chdir("/")
    os.environ.clear()
    cgroup.remove_stale()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the children.
    while True:
        # A client that leaves, or a fork that fails, ends only that request.
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            about = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            if config.serves(uid := _CREDENTIALS.unpack(about)[1]):
                tree.fork(partial(_serve_one, listener, connection, uid, config))
            else:  # Nothing of a stranger's is read.
                connection.setblocking(False)
                _refuse(connection, OSError(errno.EPERM, f"user {uid} is not in allowed-users"))


def _refuse(connection: socket.socket, error: Exception) -> None:
    number = getattr(error, "errno", None) or errno.EINVAL
    with contextlib.suppress(OSError):
        protocol.send(connection, {"errno": number, "error": describe(error)})


def _serve_one(listener: socket.socket, connection: socket.socket, uid: int, config: Config) -> int:
    listener.close()
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        connection.settimeout(_REQUEST_S)
        protocol.send(connection, {})
        with connection.makefile("rb") as lines:
            request = Field(json.loads(lines.readline(_MAX_REQUEST_BYTES)), "request")
        (_start_shell if "shell" in request.expect(dict) else _run)(
            connection, request, uid, config
        )
    except (OSError, ValueError, RecursionError) as error:
        _log(f"refused a request of user {uid}: {describe(error)}")
        _refuse(connection, error)
    return 0


def _start_shell(connection: socket.socket, request: Field, uid: int, config: Config) -> None:
    if uid not in config.exec_uids:
        raise OSError(errno.EPERM, f"user {uid} is not in exec.allowed-users")
    job = signatures.verify(request.get("shell").text(), config.munge_socket, config.max_ttl_s)
    if not job.payload:  # The shell would take its whole job from the broker.
        raise OSError(errno.EPERM, "the signed request is empty")
    user = supervisor.user_of(job.userid, config.min_uid)
    _log(f"starting a shell as user {job.userid} for user {uid}")
    supervisor.supervise(connection, user, job.payload, request.get("limits", {}))


def _run(connection: socket.socket, request: Field, uid: int, config: Config) -> None:
    program = config.programs.get(name := request.get("run").text())
    if program is None or uid not in program.allowed_uids:
        raise OSError(errno.EPERM, f"no [run.NAME] of its config lets user {uid} run {quote(name)}")
    paths = _programs_at(program.path)
    given = {key: value.text() for key, value in request.get("env").members()}
    environment = _allowed(given, program) | _ENVIRONMENT | {"FLUX_OWNER_USERID": str(uid)}
    _log(f"running {program.path} for user {uid}")
    outcome = asyncio.run(_run_until_hang_up(connection, paths, environment, request))
    answer = {"status": outcome.status, "outlasted_grace": outcome.outlasted_grace}
    with contextlib.suppress(ConnectionError):
        protocol.send(connection, answer | {"output": outcome.stdout.decode(errors="replace")})


def _allowed(given: dict[str, str], program: Program) -> dict[str, str]:
    patterns = (*_ALWAYS_ALLOWED, *program.allowed_environment)
    return {
        name: value
        for name, value in given.items()
        if re.fullmatch(r"[A-Za-z0-9_]+", name)
        and any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
    }


def _programs_at(path: str) -> list[str]:
    """The program itself, or a folder's programs in the order of their names."""
    check_only_root_may_change(path)
    if not os.path.isdir(path):
        return [path]
    paths = [os.path.join(path, name) for name in sorted(os.listdir(path)) if name[0] != "."]
    paths = [one for one in paths if os.path.isfile(one) and os.access(one, os.X_OK)]
    for one in paths:
        check_only_root_may_change(one)
    return paths


async def _run_until_hang_up(
    connection: socket.socket, paths: list[str], environment: dict[str, str], request: Field
) -> Outcome:
    """Returns the worst outcome. As in Flux, that is the one with the highest status."""
    loop, stop, worst = asyncio.get_running_loop(), asyncio.Event(), Outcome(0)
    timeout_s, grace_s = (request.get(key, 0).number() for key in ("timeout_s", "grace_s"))
    exits_early = request.get("exit_on_first_error", False).expect(bool)

    def on_hang_up() -> None:
        loop.remove_reader(connection)
        stop.set()

    loop.add_reader(connection, on_hang_up)
    if timeout_s:
        loop.call_later(timeout_s, stop.set)
    for path in paths:
        outcome = await run_command(
            [path], timeout_s=None, env=environment, merge_output=True, grace_s=grace_s, stop=stop
        )
        if outcome.status is None or (outcome.status and exits_early):
            return outcome
        worst = max(outcome, worst, key=_shell_status)
    return worst


def _shell_status(outcome: Outcome) -> int:
    status = outcome.status or 0
    return status if status >= 0 else 128 - status
