"""Input and output with readers and writers that are slow."""

import contextlib
import os
import select
import subprocess
from pathlib import Path

import pytest

from tests.instance import PATIENCE_S, wait_for
from tests.modules.job_manager.work import ended, nodes, rows, spawn

MB = 2**20


@pytest.fixture(scope="module")
def flux(module_instance):
    return module_instance("--size", 2, *nodes("n[0-1]"))


def field(pid, file, key):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key))


def test_a_stalled_reader_stalls_the_task_and_loses_nothing(flux, gate):
    script = f"{gate.script}; exec head -c {64 * MB} /dev/zero"
    gate.open()
    with spawn(flux, "run", "--requires", "host:n1", "sh", "-c", script) as job:
        (task,) = gate.await_tasks()
        select.select([job.stdout], [], [], PATIENCE_S)
        holders = [job.pid, flux.pid(0), flux.pid(1)]
        before_kb = [field(pid, "status", "VmHWM") for pid in holders]
        for taken in range(64):
            assert job.stdout.read(MB) == bytes(MB)
            if taken < 56:
                assert field(task, "io", "wchar") < (taken + 5) * MB
                after_kb = [field(pid, "status", "VmHWM") for pid in holders]
        assert job.stdout.read() == b"" and job.wait(PATIENCE_S) == 0
    assert all(after - before < 16_000 for before, after in zip(before_kb, after_kb, strict=True))


def test_a_time_limit_holds_though_nobody_reads(flux):
    client = flux.client()
    id_ = len(rows(client)) + 1
    with spawn(flux, "run", "-t", "1s", "yes") as job:
        wait_for(lambda: len(rows(client)) == id_)
        assert ended(client, id_)[0] == "timeout"
        assert len(job.stdout.read()) < 4 * MB
        assert b"its time limit of 1s ran out" in job.stderr.read()


def test_non_blocking_stdin_and_stdout_lose_nothing(flux):
    (stdin, feed), (drain, stdout) = os.pipe(), os.pipe()
    os.set_blocking(stdin, False)
    os.set_blocking(stdout, False)
    with contextlib.ExitStack() as later:
        job = spawn(flux, "run", "sh", "-c", "seq 300000; cat", stdin=stdin, stdout=stdout)
        later.enter_context(job)
        os.close(stdin)
        os.close(stdout)
        output = later.enter_context(open(drain, "rb"))
        expected = subprocess.check_output(["seq", "300000"])
        with open(feed, "wb") as late:
            assert output.read(len(expected)) == expected
            late.write(b"late\n")
        assert output.read() == b"late\n" and job.wait(PATIENCE_S) == 0


def test_a_terminal_is_told_what_the_job_waits_for(flux):
    flux.cli("resource", "drain", "1")
    ours, terminal = os.openpty()
    with (
        open(ours, "rb") as screen,
        spawn(flux, "run", "-N2", "echo", "hi", stderr=terminal) as job,
    ):
        os.close(terminal)
        assert b"waits for nodes that are down" in screen.readline()
        flux.cli("resource", "undrain", "1")
        assert job.stdout.read() == b"hi\nhi\n"
