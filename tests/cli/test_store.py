"""`fluxres store backup|check|recover`."""

import contextlib
import json
import random
import re
import shutil
import sqlite3

import pytest

from fluxres.store.carving import carve
from tests.instance import Instance, error_line, fluxres
from tests.modules.resource.queries import configured, order, reasons
from tests.store.disks import execute

NODES = 300
SITE = ("--simulate", *configured(f"n[0-{NODES - 1}]"))
PAGE = 4096


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Half of the drains are in the checkpoint, and half in the events after it."""
    folder = tmp_path_factory.mktemp("sound")
    for ranks in (range(NODES // 2), range(NODES // 2, NODES)):
        with Instance(*SITE, "--statedir", folder, "--sched", "none", cwd=folder.parent) as running:
            client = running.client()
            for rank in ranks:
                order(client, "drain", str(rank), f"reason {rank}")
            running.cli("submit", "true")
    return folder


@pytest.fixture
def state(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "state")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def drained(instance, folder):
    found = reasons(instance(*SITE, "--statedir", folder, "--sched", "none").client())
    assert all(reason == f"reason {rank}" for rank, reason in found.items())
    return set(map(int, found))


def recover(state):
    """Checks that the damage is named, and that the original is left as it was."""
    before = contents(state)
    checked = fluxres("store", "check", state, check=False)
    assert checked.returncode == 1 and f"'fluxres store recover {state}'" in checked.stderr
    told = fluxres("store", "recover", state).stderr
    assert contents(state) == before
    fluxres("store", "check", f"{state}.recovered")
    return told, f"{state}.recovered"


def test_a_live_backup_has_what_was_acknowledged_and_nothing_later(instance, tmp_path):
    running = instance(*SITE, "--sched", "none", cwd=tmp_path)
    order(running.client(), "drain", "1", "reason 1")
    running.cli("submit", "true")
    running.cli("store", "backup", backup := tmp_path / "backups" / "one")
    order(running.client(), "drain", "2", "reason 2")
    assert running.cli("store", "check").stdout.count(": ok\n") == 2
    restored = instance(*SITE, "--statedir", backup, "--sched", "none")
    assert reasons(restored.client()) == {"1": "reason 1"}
    assert [job["state"] for job in json.loads(restored.cli("jobs", "--json").stdout)] == ["queued"]


def test_a_backup_after_a_crash_has_what_was_only_in_the_write_ahead_log(instance, tmp_path):
    running = instance(*SITE, "--statedir", state := tmp_path / "state")
    order(running.client(), "drain", "7", "reason 7")
    running.kill(0)
    running.process.wait()
    fluxres("store", "backup", "--statedir", state, tmp_path / "backup")
    assert drained(instance, tmp_path / "backup") == {7}


def test_nothing_is_written_over(state):
    before = contents(state)
    for words in [("backup", "--statedir", state, state), ("recover", state, "--to", state)]:
        assert "never written over" in error_line(fluxres("store", *words, check=False))
    assert contents(state) == before


def test_a_folder_with_no_store_and_a_newer_store_are_refused(state, tmp_path):
    assert "has no store" in error_line(fluxres("store", "check", tmp_path, check=False))
    execute(state / "resource.sqlite", "PRAGMA user_version = 99")
    assert "upgrade fluxres" in error_line(fluxres("store", "recover", state, check=False))
    assert not (tmp_path / "state.recovered").exists()


def test_a_damaged_event_costs_only_itself(instance, state):
    execute(
        state / "resource.sqlite", "UPDATE events SET context = '{' WHERE context LIKE '%n200%'"
    )
    assert "store recover" in error_line(fluxres("start", *SITE, "--statedir", state, check=False))
    told, recovered = recover(state)
    assert "resource.sqlite: event " in told
    assert drained(instance, recovered) == set(range(NODES)) - {200}


def test_a_changed_letter_is_named_and_its_node_stays_drained(instance, state, tmp_path):
    change = "UPDATE events SET context = replace(context, 'reason 200', 'season 200')"
    execute(state / "resource.sqlite", change)
    named = r"event \d+ \('drain'\) does not match its checksum"
    assert re.search(named, error_line(fluxres("start", *SITE, "--statedir", state, check=False)))
    backup = fluxres("store", "backup", "--statedir", state, tmp_path / "backup", check=False)
    assert backup.returncode == 1 and re.search(named, backup.stderr)
    told, recovered = recover(state)
    assert re.search(named, told)
    found = reasons(instance(*SITE, "--statedir", recovered, "--sched", "none").client())
    assert len(found) == NODES and found["200"] == "season 200"


@pytest.mark.parametrize(
    "damage", ["DELETE FROM checkpoint", "UPDATE checkpoint SET state = x'c1'"]
)
def test_history_stands_in_for_a_lost_checkpoint(instance, state, damage):
    execute(state / "resource.sqlite", damage)
    told, recovered = recover(state)
    assert "checkpoint" in told
    assert drained(instance, recovered) == set(range(NODES))


@pytest.mark.parametrize(
    ("damage", "least"),
    [
        (lambda data: b"\xff" * 200 + data[200:], NODES),
        (lambda data: data[: -PAGE - 100], NODES - 60),
        (lambda data: data[: -3 * PAGE] + bytes(PAGE) + data[-2 * PAGE :], NODES - 30),
    ],
    ids=["header", "cut short", "a page of zeros"],
)
def test_pages_that_sqlite_cannot_reach_are_read_one_by_one(instance, state, damage, least):
    (store := state / "resource.sqlite").write_bytes(damage(store.read_bytes()))
    told, recovered = recover(state)
    assert "SQLite cannot read it whole" in told
    assert len(drained(instance, recovered)) >= least


def test_a_job_that_may_have_run_is_held(instance, state):
    execute(state / "jobs.sqlite", "UPDATE events SET context = 'x' WHERE seq = 2")
    running = instance(*SITE, "--statedir", recover(state)[1], "--sched", "none")
    jobs = json.loads(running.cli("jobs", "-a", "--json").stdout)
    assert jobs and all(job["urgency"] == 0 and "may have run" in job["reason"] for job in jobs)


def test_leases_are_backed_up_checked_and_recovered(instance, tmp_path):
    flags = (*SITE, "--conf", "pools.lic.size=1")

    def fence(running):
        running.cli("run", "--pool", "lic", "true")
        return json.loads(running.cli("jobs", "-a", "--json").stdout)[-1]["lease"]["fence"]

    with instance(*flags) as running:
        fence(running)  # This grant goes into the store's first checkpoint.
        fence(running)
        running.cli("store", "backup", backup := tmp_path / "backup")
        latest = fence(running)
    assert "pool.sqlite: ok" in fluxres("store", "check", backup).stdout
    assert fence(instance(*flags, "--statedir", shutil.copytree(backup, tmp_path / "c"))) > latest
    execute(backup / "pool.sqlite", "UPDATE events SET context = 'x' WHERE name = 'grant'")
    told, recovered = recover(backup)
    assert "pool.sqlite" in told
    assert fence(instance(*flags, "--statedir", recovered)) > latest


def test_carving_reads_what_sqlite_wrote_and_survives_any_damage(tmp_path):
    rng = random.Random(1)
    rows = [
        (
            rng.randrange(-(2**n), 2**n),
            rng.random(),
            "é" * rng.randrange(6000),
            rng.randbytes(n),
            None,
        )
        for n in range(63)
    ]
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as database, database:
        database.execute("CREATE TABLE t (a, b, c, d, e)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", rows)
    data = (tmp_path / "db").read_bytes()
    assert [tuple(columns) for _, columns in sorted(carve(data))] == rows
    for _ in range(100):
        damaged = bytearray(data[: rng.randrange(len(data) // 2, len(data))])
        for _ in range(200):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        assert 0 < len(list(carve(bytes(damaged)))) < 10 * len(rows)
