"""Runs `fluxres` commands without paying for Python's start and for the imports each time.

A server has done those once, and forks for each command. The fork calls the program's `main` with
its own arguments, environment, folder, streams and ignored signals, and exits as the program does.
Limits and a CPU binding are not passed on: set them with `sh -c`. The sharness scripts run the
installed program, and with NO_FORKSERVER=1 every test does.
"""

import atexit
import functools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

_SERVER = Path(__file__).with_name("forkserver.py")
_LOADS_MODULES = {"start", "broker", "join", "config"}
_ENV = {name: value for name, value in os.environ.items() if not name.startswith("FLUX")}


def _read_at_start(env):
    """The variables that come too late for a Python that runs already."""
    prefixes = ("PYTHON", "LC_", "LANG", "TZ", "LD_")
    return {name: env[name] for name in env if name.startswith(prefixes) and name != "PYTHONPATH"}


def popen(words, *, env, **options):
    """`subprocess.Popen`. It forks if the program is `fluxres`, and nothing needs a new Python."""
    words = [str(word) for word in words]
    forks = (
        Path(words[0]).name == "fluxres"
        and _read_at_start(env) == _read_at_start(_ENV)
        and not _ENV.get("NO_FORKSERVER")
    )
    return (_Forked if forks else subprocess.Popen)(words, env=env, **options)


@functools.cache
def _server(with_modules):
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-P", _SERVER, str(theirs.fileno()), *["modules"] * with_modules],
            pass_fds=[theirs.fileno()],
            env=_ENV,
            cwd="/",
            # Its forks inherit sys.stdin and the others, which must not take themselves for files.
            **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        )
    atexit.register(server.communicate)
    atexit.register(ours.close)
    assert ours.recv(16), server.stderr.read().decode()
    return ours


class _Forked(subprocess.Popen):
    """Popen makes the pipes. The server starts the process, and is asked for its status."""

    def __init__(self, words, *, env, cwd=None, start_new_session=False, **options):
        self._with_modules = bool(_LOADS_MODULES.intersection(words[1:2]))
        ignored = [n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN]
        self._order = [words, env, os.path.abspath(cwd or "."), start_new_session, ignored]
        super().__init__(words, **options)

    def _ask(self, request, fds=()):
        """Each answer has a socket of its own, so threads and time-outs cannot mix them up."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                text = json.dumps(request).encode()
                socket.send_fds(_server(self._with_modules), [text], [theirs.fileno(), *fds])
            return json.loads(ours.recv(16))

    def _execute_child(self, *args):
        pipes = stdin, _, _, stdout, _, stderr = args[10:16]
        self.pid = self._ask(self._order, [stdin, stdout, stderr])
        self._close_pipe_fds(*pipes)

    def poll(self):
        if self.returncode is None:
            self.returncode = self._ask(self.pid)
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            waited_s = time.monotonic() - began
            if timeout is not None and waited_s > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(min(0.05, 0.002 + waited_s / 4))
        return self.returncode
