"""The owner's shell checks what a guest's shell says. Here the test plays that, and the service."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from fluxres.imp import protocol
from fluxres.shell import guest
from fluxres.shell.channel import pack
from fluxres.shell.loop import Loop
from fluxres.shell.plan import GuestPlan, Plan

DONE = pack(("done", (0, 0, 0, 0.0, True), False))


def serve(listener, said):
    """The verdict comes only once the service is told to kill the job."""
    ours, theirs = socket.socketpair()
    with listener.accept()[0] as connection, connection.makefile("rb") as lines, ours, theirs:
        protocol.send(connection, {})
        lines.readline()
        protocol.send(connection, {"warnings": []}, [theirs.fileno()])
        ours.sendall(said)
        assert lines.read() == b""
        protocol.send(connection, {"all_dead": True, "ran_out": False})


@pytest.mark.parametrize(
    ("said", "kinds", "status"),
    [
        (DONE, [], 0),  # Its processes are still killed.
        (b"", ["timeout"], 137),
        (b"\xc1", ["exec"], 137),
        (pack(("spooled", 2**40)), ["exec"], 137),
        (pack(("raised", "cancel", "", 0)), ["exec"], 137),
        (pack(("output", 1, 0, b"nobody reads this")), ["exec"], 137),
        (pack(("warning", "for the owner's log")) + pack(("taken",)) + DONE, [], 0),
    ],
    ids=range(7),
)
def test_only_the_root_service_says_that_a_job_is_over(tmp_path, monkeypatch, said, kinds, status):
    assert run_job(tmp_path, monkeypatch, said) == ([("raised", kind) for kind in kinds], status)


def test_output_with_no_bytes_is_not_kept(tmp_path, monkeypatch):
    said, spool = pack(("output", 1, 0, b"")) + DONE, tmp_path / "spool"
    told, _ = run_job(tmp_path, monkeypatch, said, spool_path=str(spool), keep_bytes=10)
    assert told == [("raised", "exec")] and spool.with_suffix(".0").read_bytes() == b""


def run_job(tmp_path, monkeypatch, said, **more):
    """What the broker is told, and the job's status."""
    monkeypatch.setattr(guest, "_EXIT_S", 0.01)
    monkeypatch.setattr(guest, "_OVERDUE_S", 0.01)
    required = dict.fromkeys(set(Plan._fields) - Plan._field_defaults.keys(), 0)
    plan = Plan(**required)._replace(size=1, time_left_s=None if said else 0.0, **more)
    plan = plan._replace(guest=GuestPlan(1000, "signed", str(tmp_path / "imp"), b"{}"))
    loop, told, results = Loop(), [], []
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.bind(plan.guest.imp_socket)
        listener.listen()
        serving = pool.submit(serve, listener, said)
        guest.GuestJob(loop, plan, lambda *message: told.append(message), results.append).start()
        while not results:
            loop.turn()
        serving.result()
    assert results[0].all_dead
    return [message[:2] for message in told], results[0].status
