"""System instances for tests: one `fluxres broker` for each host, over tcp with CURVE."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from fluxres.client import Client
from fluxres.config.keys import Keys, write_keys
from fluxres.model.constraint import parse_query
from tests.forked import popen
from tests.instance import environment, fluxres, wait_for
from tests.modules.resource.queries import contexts, status


class Command:
    """A `fluxres` command in the background. What it writes can be read at any time."""

    def __init__(self, *args, env=None, prefix=(), cwd=None):
        self._files = [tempfile.TemporaryFile("ab+"), tempfile.TemporaryFile("ab+")]  # noqa: SIM115
        self.process = popen(
            [*prefix, "fluxres", *args],
            stdin=subprocess.DEVNULL,
            stdout=self._files[0],
            stderr=self._files[1],
            env=environment(**env or {}),
            cwd=cwd,
            start_new_session=True,
        )

    def _read(self, index):
        """Without the file's offset, which the command moves whenever it writes."""
        fd = self._files[index].fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode()

    @property
    def stdout(self):
        return self._read(0)

    @property
    def stderr(self):
        return self._read(1)

    @property
    def returncode(self):
        return self.process.poll()

    def lines(self):
        """The whole lines of JSON so far."""
        return [json.loads(line) for line in self.stdout.split("\n")[:-1]]

    def serving(self):
        """Wait until this broker has printed its URI."""
        wait_for(lambda: "\n" in self.stdout or self.returncode is not None)
        assert self.stdout.startswith("FLUXRES_URI="), self.stderr
        self.uri = self.stdout.removeprefix("FLUXRES_URI=").strip()
        return self

    def ended(self):
        wait_for(lambda: self.returncode is not None)
        return self

    def send(self, number):
        self.process.send_signal(number)

    def kill(self, number=signal.SIGKILL):
        self.send(number)
        return self.ended()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.send(signal.SIGTERM)
            self.send(signal.SIGCONT)
            self.ended()
            print(self.process.args, self.returncode, self.stderr)  # For a failing test's report.
        finally:
            self.process.kill()
            for file in self._files:
                file.close()


class System:
    """Hosts n0, n1 and so on, of which each has `cores`. `more` is added to the config."""

    def __init__(self, size, more="", *, fanout=0, cores="0-1", verify=False, network=None):
        self.size, self.brokers, self._stack = size, {}, contextlib.ExitStack()
        self.folder = Path(tempfile.mkdtemp(prefix="fluxres-test-", dir="/tmp"))  # A short path.
        self._stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.config, self._network, self._fanout = self.folder / "site.toml", network, fanout
        write_keys(str(self.folder / "curve.cert"), Keys.generate())
        self.endpoints = [self._endpoint(rank) for rank in range(size)]
        hosts = ", ".join(
            f'{{host = "n{rank}", bind = "{endpoint}", connect = "{endpoint}"}}'
            for rank, endpoint in enumerate(self.endpoints)
        )
        self.config.write_text(
            f'{more}\ntbon.topo = "kary:{fanout}"\nresource.noverify = {json.dumps(not verify)}\n'
            f'resource.config = [{{hosts = "n[0-{size - 1}]", cores = "{cores}"}}]\n'
            f'[bootstrap]\ncurve_cert = "{self.folder}/curve.cert"\nhosts = [{hosts}]\n'
        )

    def _endpoint(self, rank):
        """A port that is bound here, and never listened on, is kept from everyone but a broker."""
        holder = self._stack.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        address = self._network.address(rank) if self._network else "127.0.0.1"
        return f"tcp://{address}:{holder.getsockname()[1]}"

    def _prefix(self, rank):
        return self._network.prefix(rank) if self._network else ()

    def spawn(self, *args, rank=0, env=None):
        """A command on that rank's host, which is ended with the instance."""
        env, prefix = self.env(rank) | (env or {}), self._prefix(rank)
        return self._stack.enter_context(Command(*args, env=env, prefix=prefix, cwd=self.folder))

    def launch(self, rank, *args, env=None):
        """Start a broker, and do not wait for it."""
        flags = ["--config", self.config, "--host", f"n{rank}", "--rundir", f"n{rank}"]
        flags += ["--statedir", f"state{rank}", *args]
        self.brokers[rank] = self.spawn("broker", *flags, rank=rank, env=env)
        return self.brokers[rank]

    def start(self, *ranks):
        for broker in [self.launch(rank) for rank in ranks]:
            broker.serving()

    def boot(self):
        """Parents first, so that the tree is as configured. Returns once every rank is up."""
        level = range(1 if self._fanout else self.size)
        while level:
            self.start(*level)
            stop = level.stop * self._fanout + 1
            level = range(level.stop, min(self.size, stop))
        await_up(self.client(), f"0-{self.size - 1}")
        return self

    def uri_of(self, rank):
        return f"local://{self.folder}/n{rank}/local"

    def env(self, rank=0):
        return {"FLUXRES_URI": self.uri_of(rank)}

    def client(self, rank=0):
        return self._stack.enter_context(Client(self.uri_of(rank)))

    def cli(self, *args, rank=0, check=True):
        return fluxres(*args, check=check, env=self.env(rank), cwd=self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for broker in self.brokers.values():  # All at once, which is quicker.
            broker.send(signal.SIGTERM)
        self._stack.close()


def await_up(client, ranks):
    """Through any breaks of the link to rank 0."""

    def is_so():
        with contextlib.suppress(OSError):
            return status(client)["up"] == ranks

    wait_for(is_so)


def departures(client):
    return [(context["idset"], context["cause"]) for context in contexts(client, "offline")]


def log_of(client):
    return "\n".join(entry["message"] for entry in client.stream("broker.dmesg"))


def timing(torpid_s, offline_s, reattach_s=0):
    return (
        f'tbon.torpid_max = "{torpid_s}s"\ntbon.tcp_user_timeout = "{offline_s - torpid_s}s"\n'
        f'exec.reattach-timeout = "{reattach_s}s"'
    )


def on(rank):
    """What makes `submit` place a job on that host."""
    return {"constraint": parse_query(f"host:n{rank}")}
