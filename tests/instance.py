"""Real instances for tests, started and stopped as a user would."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fluxres.client import Client
from tests.forked import popen

PATIENCE_S = 60.0  # Only a failing test waits this long.

_BIN = Path(sys.executable).parent


def environment(**more):
    """Has this venv's `fluxres` first on PATH, and names no instance."""
    ours = {key: value for key, value in os.environ.items() if not key.startswith("FLUX")}
    ours["STATE_DIRECTORY"] = "/dev/null/tests-must-name-a-statedir"  # Never the real default.
    return ours | {"PATH": f"{_BIN}{os.pathsep}{ours.get('PATH', '')}"} | more


def wait_for(condition, timeout_s=PATIENCE_S):
    """Return the first true value of `condition()`."""
    began = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - began
        assert waited_s < timeout_s, f"still false after {timeout_s:g} s: {condition}"
        time.sleep(min(0.05, 0.01 + waited_s / 10))
    return value


def run(*command, check=True, input=None, env=None, cwd=None):
    """Run a program to its end. The result has `returncode`, and `stdout` and `stderr` as text."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with popen(command, text=True, env=environment(**env or {}), cwd=cwd, **pipes) as process:
        try:
            output = process.communicate(input or "", PATIENCE_S)
        finally:
            process.kill()
    result = subprocess.CompletedProcess(process.args, process.returncode, *output)
    assert not check or result.returncode == 0, f"{command}: {result.returncode}\n{result.stderr}"
    return result


def fluxres(*args, **options):
    return run(_BIN / "fluxres", *args, **options)


def error_line(result):
    """The one line with which a command failed."""
    assert result.returncode in (1, 2), result
    assert result.stderr.startswith("fluxres: ") and result.stderr.count("\n") == 1, result.stderr
    return result.stderr.removeprefix("fluxres: ").rstrip()


class Instance:
    """`fluxres start ARGS`, with no command. Use the `instance` fixture, or `with`."""

    def __init__(self, *args, env=None, cwd=None):
        self._clients, self._children, self._pids = [], [], {}
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._last_words = ""
        self.process = popen(
            [_BIN / "fluxres", "start", *args],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            text=True,
            env=environment(**env or {}),
            cwd=cwd,
            start_new_session=True,
        )
        try:
            line = self.process.stdout.readline()
            assert line.startswith("FLUXRES_URI="), f"the instance did not start: {self.stderr}"
        except BaseException:
            self.stop()
            raise
        self.uri = line.removeprefix("FLUXRES_URI=").strip()

    def uri_of(self, rank):
        return f"{self.uri.removesuffix('0')}{rank}"

    def client(self, rank=0):
        """A new blocking client, which is closed with the instance."""
        self._clients.append(Client(self.uri_of(rank)))
        return self._clients[-1]

    def env(self, rank=0):
        return {"FLUXRES_URI": self.uri_of(rank), "FLUX_URI": self.uri_of(rank)}

    def cli(self, *args, rank=0, check=True, input=None):
        return fluxres(*args, check=check, input=input, env=self.env(rank))

    def flux(self, *args, rank=0, check=True, input=None):
        """Stock Flux's command. Mark the test with `needs_flux`."""
        return run("flux", *args, check=check, input=input, env=self.env(rank))

    def spawn(self, *args, rank=0):
        """Start a `fluxres` command with its output in pipes. It is ended with the instance."""
        self._children.append(
            popen(
                [_BIN / "fluxres", *args],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env=environment(**self.env(rank)),
            )
        )
        return self._children[-1]

    def pid(self, rank):
        """Remembered, so that it can be asked again while that broker is paused or dead."""
        if rank not in self._pids:
            with Client(self.uri_of(rank)) as client:
                self._pids[rank] = int(client.attribute("broker.pid"))
        return self._pids[rank]

    def kill(self, rank, number=signal.SIGKILL):
        os.kill(self.pid(rank), number)

    @property
    def stderr(self):
        """What `fluxres start` and its brokers have written there so far."""
        if not self._stderr.closed:
            self._last_words = os.pread(self._stderr.fileno(), 2**24, 0).decode(errors="replace")
        return self._last_words

    def stop(self):
        """End the instance, if it still runs, and return the status of `fluxres start`."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()
            self.process.stdout.close()
            for client in self._clients:
                client.close()
            while self._children:
                with self._children.pop() as child:
                    child.kill()
            self._last_words = self.stderr
            self._stderr.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
