"""Signals that `fluxres run` gets."""

import signal

import pytest

from tests.instance import PATIENCE_S, wait_for
from tests.modules.job_manager.work import await_all, ended, nodes, rows, spawn, submit

FOREVER = "echo ready; while :; do sleep 1000 & wait; done"


@pytest.fixture(scope="module")
def flux(module_instance):
    """Started as under nohup."""
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        return module_instance("--size", 2, *nodes("n[0-1]", "0"))
    finally:
        signal.signal(signal.SIGHUP, before)


def catches(pid, number):
    with open(f"/proc/{pid}/status") as status:
        mask = next(line.split()[1] for line in status if line.startswith("SigCgt"))
    return int(mask, 16) >> (number - 1) & 1


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1", "USR2"])
def test_a_signal_reaches_every_task(flux, name):
    script = f"trap 'echo got; exit 9' {name}; {FOREVER}"
    with spawn(flux, "run", "-n2", "sh", "-c", script) as job:
        assert job.stdout.read(12) == b"ready\nready\n"
        job.send_signal(signal.Signals[f"SIG{name}"])
        assert job.stdout.read() == b"got\ngot\n"
        assert job.wait(PATIENCE_S) == 9


def test_ctrl_c_ends_a_task_as_it_would_in_a_shell(flux):
    with spawn(flux, "run", "cat", bufsize=0) as job:
        job.stdin.write(b"ready\n")
        job.stdout.readline()
        job.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE_S) == 130


def test_a_second_ctrl_c_cancels_the_job(flux):
    with spawn(flux, "run", "sh", "-c", f"trap 'echo no' INT; {FOREVER}") as job:
        job.stdout.readline()
        job.send_signal(signal.SIGINT)
        assert job.stdout.readline() == b"no\n"
        job.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE_S) == 143
        assert b"canceled by user" in job.stderr.read()


@pytest.mark.parametrize("command", ["run", "alloc"])
def test_ctrl_c_takes_a_job_out_of_the_queue(flux, gate, command):
    client = flux.client()
    id_ = submit(client, gate.script, slots=2) + 1
    with spawn(flux, command, "true") as job:
        wait_for(lambda: len(rows(client)) == id_)
        if command == "run":
            wait_for(lambda: catches(job.pid, signal.SIGUSR2))
        job.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE_S) == 130
        assert b"Traceback" not in job.stderr.read()
    assert ended(client, id_)[0] == "canceled"
    gate.open()
    assert await_all(client)[-1]["t_start"] is None
