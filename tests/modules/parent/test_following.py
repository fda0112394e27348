"""A child instance and a grandchild follow what becomes of their allocation."""

import contextlib
import errno

import pytest

from fluxres.client import Client
from tests.errors import refused
from tests.instance import PATIENCE_S, wait_for
from tests.modules.job_manager.work import ended, nodes, rows, spawn, submit
from tests.processes import is_alive

STAY = "echo $FLUXRES_URI; exec sleep 1000"
FOUR = ("--size", 4, *nodes("n[0-3]"))


@pytest.fixture
def flux(instance):
    return instance(*FOUR)


@pytest.fixture
def family(flux):
    with family_in(flux) as family:
        yield family


@pytest.fixture(scope="module")
def lasting(module_instance):
    with family_in(flux := module_instance(*FOUR)) as (_, child, grandchild):
        yield flux, child, grandchild


@pytest.fixture
def shared(lasting):
    """An instance, its child and its grandchild, whose drains are lifted after each test."""
    yield lasting
    flux, *descendants = lasting
    for client in (flux.client(), *descendants):
        request = {"targets": client.attribute("hostlist"), "mode": "update", "held": True}
        client.rpc("resource.undrain", request)
        await_drains(client, {})


@contextlib.contextmanager
def family_in(flux):
    """The command, a child on n[1-3], and a grandchild on n[2-3]."""
    inner = f"echo $FLUXRES_URI; fluxres alloc -N2 --requires 'host:n[2-3]' sh -c '{STAY}'"
    with (
        spawn(flux, "alloc", "-N3", "--requires", "not rank:0", "sh", "-c", inner) as command,
        Client(command.stdout.readline().decode().strip()) as child,
        Client(command.stdout.readline().decode().strip()) as grandchild,
    ):
        yield command, child, grandchild


def await_drains(client, expected):
    def drains():
        return {ranks: d["reason"] for ranks, d in client.rpc("resource.status")["drain"].items()}

    wait_for(lambda: drains() == expected)


def test_a_drain_and_an_undrain_reach_child_and_grandchild(shared, gate):
    flux, child, grandchild = shared
    running = submit(grandchild, gate.script, slots=2, nodes=2)
    gate.await_tasks(2)
    flux.cli("resource", "drain", "n[0,3]", "bad fan")
    await_drains(child, {"2": "bad fan"})
    await_drains(grandchild, {"1": "bad fan"})
    gate.open()
    assert ended(grandchild, running) == ("completed", "")
    waiting = submit(grandchild, slots=2, nodes=2)
    assert rows(grandchild)[-1]["reason"].startswith("waits for nodes that are down")
    flux.cli("resource", "undrain", "n3")
    assert ended(grandchild, waiting) == ("completed", "")
    await_drains(child, {})


def test_an_undrain_in_the_parent_leaves_the_drains_of_the_child(shared):
    flux, child, _ = shared
    flux.cli("resource", "drain", "n[1-2]", "theirs")
    await_drains(child, {"0-1": "theirs"})
    child.rpc("resource.drain", {"targets": "0", "reason": "ours"})
    flux.cli("resource", "undrain", "n[1-2]")
    await_drains(child, {"0": "ours"})


def test_a_plain_undrain_in_the_child_leaves_the_drain_of_the_parent(shared):
    flux, child, _ = shared
    flux.cli("resource", "drain", "n1", "theirs")
    await_drains(child, {"0": "theirs"})
    with refused(errno.EBUSY, "the parent instance has drained it"):
        child.rpc("resource.undrain", {"targets": "0", "mode": "overwrite"})
    await_drains(child, {"0": "theirs"})


def test_an_undrain_is_caught_up_with_after_the_module_was_away(shared):
    flux, child, _ = shared
    flux.cli("resource", "drain", "n1", "brief")
    await_drains(child, {"0": "brief"})
    child.rpc("resource.drain", {"targets": "0", "reason": "hides the parent's"})
    child.rpc("module.remove", {"name": "parent"})
    flux.cli("resource", "undrain", "n1")
    child.rpc("module.load", {"name": "parent"})
    wait_for(lambda: child.rpc("resource.summary")["drained_by"] == {"admin": "0"})


def test_the_family_lives_through_a_reload_of_the_jobs_module(flux, family):
    _, _, grandchild = family
    flux.cli("module", "reload", "jobs")
    assert ended(grandchild, submit(grandchild)) == ("completed", "")
    flux.cli("cancel", "1")
    assert b"job 1 canceled" in family[0].stderr.read()


@pytest.mark.parametrize(
    ("end", "told"),
    [
        (lambda flux: flux.cli("cancel", "1"), "job 1 canceled"),
        (lambda flux: flux.cli("resource", "down", "n1", "fire"), "(n1) was put down: fire"),
        (lambda flux: flux.kill(1), "rank 1 (n1) went offline"),
        (lambda flux: flux.stop(), "the parent instance has ended"),
        (lambda flux: flux.kill(0), "the parent instance has ended"),
    ],
    ids=["cancel", "down", "dead rank", "shutdown", "crash"],
)
def test_everything_in_an_allocation_ends_with_it(flux, family, gate, end, told):
    command, _, grandchild = family
    submit(grandchild, gate.script)
    pids = [*gate.await_tasks(), int(grandchild.attribute("broker.pid"))]
    end(flux)
    assert command.wait(PATIENCE_S) != 0
    assert told in command.stderr.read().decode()
    assert not any(map(is_alive, pids))
