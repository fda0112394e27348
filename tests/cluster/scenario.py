"""A month's operations, on real brokers in network namespaces, under a stream of jobs.

Every broker is restarted in turn, a router and rank 0 are killed, rank 0's disk is full for a
while, and a command is rolled over all nodes. No job may fail or run twice, and every output must
be whole. `test_operations.py` runs one round, and `benchmarks/operations.py` many.
"""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from fluxres.client import Client
from tests.cluster.network import Network, is_possible
from tests.cluster.system import System
from tests.instance import run, wait_for
from tests.modules.job_manager.work import rows, submit
from tests.modules.resource.queries import status
from tests.shell.mpis import MPICH, on_interface

KINDS = ("plain", "attached", "mpi", "batch")
LINES = 6

# The deaths here are many and close together, which would drain a node as sick.
_CONFIG = "health.max-deaths = 0"
_PRINT = f"""#!/bin/sh
[ $FLUX_TASK_RANK = 0 ] || exit 0
for line in $(seq {LINES}); do
    echo $line; sleep 0.1
    while [ $line = {LINES // 2} ] && [ ! -e "$1" ]; do sleep 0.1; done
done
"""
_ONCE = '#!/bin/sh\necho "$1.$FLUX_TASK_RANK" >>ran; shift; exec "$@"\n'
_BATCH = '#!/bin/sh\nfluxres run -N "$3" ./once "$1" ./print "$2" && fluxres run -N "$3" true\n'


def lacking():
    """Why the scenario cannot run here, or ""."""
    if not is_possible():
        return "network namespaces need iproute2, and the privilege to make them"
    if run("unshare", "--mount", "mount", "-t", "tmpfs", "x", "/mnt", check=False).returncode:
        return "a disk that fills needs the privilege to mount a tmpfs"
    return "" if shutil.which(MPICH) else f"{MPICH} is not installed"


class SmallDisk:
    """A tmpfs at `folder`, in a mount namespace that lasts no longer than this process."""

    def __init__(self, stack, folder):
        folder.mkdir()
        script = 'mount -t tmpfs -o size=64m,mode=700 small "$0" && echo && exec cat'
        command = ["unshare", "--mount", "sh", "-c", script, folder]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert stack.enter_context(holder).stdout.readline()
        self.prefix = "nsenter", "--mount", "--target", holder.pid, f"--wdns={folder.parent}"
        self._ballast = Path(f"/proc/{holder.pid}/root{folder}/ballast")

    @contextlib.contextmanager
    def full(self):
        with self._ballast.open("wb", 0) as ballast, contextlib.suppress(OSError):
            for _ in range(65):
                ballast.write(bytes(2**20))
        try:
            yield
        finally:
            self._ballast.unlink()


class Site(System):
    """Rank 1 is a router, and rank 0's state is on a small disk."""

    def __init__(self, size, network):
        super().__init__(size, _CONFIG, fanout=2, cores="0-7", network=network)
        self.disk = SmallDisk(self._stack, self.folder / "state0")

    def _prefix(self, rank):
        return (*super()._prefix(rank), *(() if rank else self.disk.prefix))

    def ask(self, question):
        """None while rank 0 is away."""
        with contextlib.suppress(OSError), Client(self.uri_of(0)) as client:
            return question(client)

    def await_all_up(self):
        wait_for(lambda: (self.ask(status) or {}).get("up") == f"0-{self.size - 1}")

    def restart(self, rank, number, away_s=0.0):
        self.brokers[rank].kill(number)
        time.sleep(away_s)  # The fault itself.
        self.start(rank)
        self.await_all_up()


class Job(NamedTuple):
    name: str
    kind: str
    nodes: int
    command: object  # The `fluxres` command that submits it.

    @property
    def is_acknowledged(self):
        return bool(self.command.stdout) or self.command.stderr.startswith("fluxres: job ")


class Workload:
    """Each job prints the numbers up to LINES. Halfway, it waits until a file exists."""

    def __init__(self, site):
        self.jobs, self._site = [], site
        for name, text in [("print", _PRINT), ("once", _ONCE), ("batch", _BATCH)]:
            (site.folder / name).write_text(text)
            (site.folder / name).chmod(0o755)
        run(MPICH, Path(__file__).with_name("lines.c"), "-o", site.folder / "lines")
        self._numbers = itertools.count()

    def submit(self, kind, nodes, rank, gate="/", more=()):
        name = f"{kind}-{next(self._numbers)}"
        flags, output = (
            ["--job-name", name, "-N", nodes, "-n", nodes, *more],
            ["--output", f"{name}.out"],
        )
        words = {
            "plain": ["submit", *flags, *output, "./once", name, "./print", gate],
            "attached": ["run", "-v", *flags, "./once", name, "./print", gate],
            "mpi": ["submit", *flags, *output, "./once", name, "./lines", LINES, gate],
            "batch": ["batch", *flags, *output, "./batch", name, gate, nodes],
        }[kind]
        command = self._site.spawn(*words, rank=rank, env=on_interface("eth0"))
        self.jobs.append(job := Job(name, kind, nodes, command))
        return job

    def output_of(self, job):
        if job.kind == "attached":
            return job.command.stdout
        path = self._site.folder / f"{job.name}.out"
        return path.read_text() if path.exists() else ""

    @contextlib.contextmanager
    def streaming(self, most_active=3):
        """Submit jobs of each kind in turn, from each rank in turn."""
        stopping, size = threading.Event(), self._site.size

        def stream():
            turn, latest = 0, []
            while not stopping.wait(0.2):
                latest = [job for job in latest if not self._is_over(job)]
                if len(latest) < most_active:
                    kind = KINDS[turn % len(KINDS)]
                    nodes = 2 if kind == "mpi" else 1 + turn // len(KINDS) % 2
                    latest.append(self.submit(kind, nodes, turn % (size + 1) % size))
                    turn += 1

        (thread := threading.Thread(target=stream)).start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()

    def _is_over(self, job):
        return job.command.returncode or self.output_of(job).endswith(f"{LINES}\n")

    @contextlib.contextmanager
    def spanning(self):
        """For the length of the block, a job of each kind runs on every node."""
        gate, size = f"gate-{next(self._numbers)}", self._site.size
        jobs = [self.submit(kind, size, rank=1, gate=gate) for kind in KINDS]
        try:
            for job in jobs:
                wait_for(
                    lambda job=job: f"{LINES // 2}\n" in self.output_of(job) or self._is_over(job)
                )
            yield
        finally:
            (self._site.folder / gate).touch()

    def faults(self):
        """Wait for every job, and say what is wrong with any."""
        for job in self.jobs:
            job.command.ended()
        wait_for(lambda: all(row["t_end"] for row in self._site.ask(rows)))
        by_name = {row["name"]: row for row in self._site.ask(rows)}
        ran, found = Counter((self._site.folder / "ran").read_text().split()), []
        whole = "".join(f"{line}\n" for line in range(1, LINES + 1))
        for job in self.jobs:
            starts = [ran[f"{job.name}.{task}"] for task in range(job.nodes)]
            row = by_name.get(job.name, {"state": "absent", "reason": ""})
            seen = row["state"], starts, job.command.returncode, self.output_of(job)
            good = [("completed", [1] * job.nodes, 0, whole)]
            if (
                not job.is_acknowledged
            ):  # Its user was told of a full disk, or of a broker's absence.
                output = "" if job.kind == "attached" else whole
                good = [
                    ("absent", [0] * job.nodes, 1, ""),
                    ("completed", [1] * job.nodes, 1, output),
                ]
            if seen not in good:
                found.append(f"{job.name}: {seen} {row['reason']} {job.command.stderr}")
        return found


def roll(site):
    """The command restarts each node's broker, as an upgrade would. This is its systemd."""
    script = 'touch "$0/rolled.$(fluxres getattr rank)"; kill "$(fluxres getattr broker.pid)"'
    targets = f"0-{site.size - 1}"
    words = "resource", "roll", targets, "--max", "50%", "--restart", "--", "sh", "-c", script
    command = site.spawn(*words, site.folder)

    def has_ended():
        site.start(*(rank for rank, one in site.brokers.items() if one.returncode is not None))
        return command.returncode is not None

    wait_for(has_ended)
    assert command.returncode == 0, command.stdout + command.stderr
    for rank in range(site.size):
        os.unlink(site.folder / f"rolled.{rank}")
    site.await_all_up()


def fill_disk(site, workload, seconds):
    """SQLite reuses its files, so it takes some large jobs before the store needs room."""

    def is_refused():
        with Client(site.uri_of(0)) as client:
            try:
                submit(client, environment={"PATH": os.defpath, "PAD": os.urandom(2**15).hex()})
            except OSError as error:
                return "space" in error.strerror
        return False

    def has_its_nodes():
        return any(row["name"] == late.name and row["t_start"] for row in site.ask(rows))

    # This job's node is paused, so that its instance starts while the disk is full.
    (paused := site.brokers[site.size - 1]).send(signal.SIGSTOP)
    late = workload.submit("batch", 1, rank=0, more=["--requires", f"host:n{site.size - 1}"])
    wait_for(has_its_nodes)
    with site.disk.full():
        wait_for(is_refused)
        paused.send(signal.SIGCONT)
        wait_for(lambda: workload.output_of(late))
        time.sleep(seconds)  # The fault itself.
    wait_for(lambda: not is_refused())


def operate(size=4, rounds=1, away_s=0.3, tell=lambda text: None):
    """Returns how many jobs of each kind were acknowledged, and a line for each that was harmed."""
    with Network(size, named=True) as network, Site(size, network) as site:
        workload = Workload(site.boot())
        with workload.streaming():
            for _ in range(rounds):
                with workload.spanning():
                    tell("restarting every broker in turn")
                    for rank in range(size):
                        site.restart(rank, signal.SIGTERM)
                    tell("killing a router, and rank 0")
                    for rank in (1, 0):
                        site.restart(rank, signal.SIGKILL, away_s)
                tell("filling rank 0's disk")
                fill_disk(site, workload, away_s)
                tell("rolling a restart over all nodes")
                roll(site)
        faults = workload.faults()
        return Counter(job.kind for job in workload.jobs if job.is_acknowledged), faults
