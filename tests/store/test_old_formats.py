"""Whole state folders that earlier releases wrote. Format 1 had no pools."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from tests.instance import fluxres, wait_for
from tests.modules.job_manager.work import ended, row
from tests.modules.resource.queries import configured, reasons

POOLS = (
    "pools.lic.size=2",
    'pools.board.items=["b1", "b2"]',
    "pools.rig.size=1",
    'pools.rig.provider={acquire="echo r1", release="true"}',
)
SITE = ("--size", 2, *configured("n[0-1]"), *(word for pool in POOLS for word in ("--conf", pool)))


def select(path, query):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def folder_from(name, tmp_path):
    (state := tmp_path / "state").mkdir()
    for dump in Path(__file__).with_name(name).iterdir():
        with contextlib.closing(sqlite3.connect(state / f"{dump.stem}.sqlite")) as db:
            db.executescript(dump.read_text())
    return state


@pytest.mark.parametrize("recovered", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_an_old_folder_opens_whole_and_gets_checksums(instance, tmp_path, version, recovered):
    state = folder_from(f"format-{version}", tmp_path)
    history = "SELECT seq, timestamp, name, context, attachment FROM events"
    before = select(state / "resource.sqlite", history)
    ((epoch,),) = select(state / "resource.sqlite", "SELECT epoch FROM meta")
    fluxres("store", "check", state)
    if recovered:
        fluxres("store", "recover", state, "--to", state := tmp_path / "new")

    with instance(*SITE, "--statedir", state) as running:
        client = running.client()
        assert reasons(client) == {"0": "café", "1": "bad fan"}
        assert (client.rpc("resource.status")["epoch"] != epoch) == recovered
        jobs = json.loads(running.cli("jobs", "-a", "--json").stdout)
        assert [(job["id"], job["status"]) for job in jobs] == [(1, 0), (2, 3), (3, None)]
        pools = client.rpc("pool.list")["pools"].values()
        leases = {(one["key"], one["fence"], *one["items"]) for p in pools for one in p["leases"]}
        old = {("early", 1, "b1"), ("late", 2002, "0", "1"), ("lent", 2006, "r1")}
        assert leases == (old if version == 2 else set())

    assert select(state / "resource.sqlite", history)[: len(before)] == before
    fluxres("store", "check", state)
    with contextlib.closing(sqlite3.connect(state / "resource.sqlite")) as db:
        db.executescript("UPDATE events SET context = replace(context, 'bad fan', 'bad fin')")
    assert "('drain') does not match" in fluxres("store", "check", state, check=False).stderr


def test_jobs_of_format_2_keep_their_results_their_places_and_their_pools(instance, tmp_path):
    """Jobs 5 to 7 ran with leases, 8 to 10 waited for those, and 13 held a lease but no cores."""
    pools = "pools.lic.size=2", 'pools.board.items=["b1", "b2"]', "pools.rig.size=1"
    flags = "--size", 2, *configured("n[0-1]"), *(f"--conf={pool}" for pool in pools)
    running = instance(*flags, "--statedir", folder_from("format-2-jobs", tmp_path))
    client = running.client()
    assert reasons(client) == {"1": "bad fan"}
    assert "new roof" in running.cli("resource", "maintenance", "list").stdout  # It is in 2035.
    assert row(client, 12)["state"] == "queued"
    running.cli("resource", "undrain", 1)
    for id_ in range(1, 14):
        ended(client, id_)

    jobs = json.loads(running.cli("jobs", "-a", "--json").stdout)
    assert [(job["name"], job["cc"], job["state"], job.get("pools")) for job in jobs] == [
        ("done", None, "completed", {"lic": 1}),
        ("sweep", 1, "completed", {"board": 1}),
        *(("sweep", cc, "failed", {"board": 1}) for cc in (2, 3)),
        ("running", None, "failed", {"board": 1}),
        *(("half", cc, "failed", {"lic": 1}) for cc in (1, 2)),
        *(("half", cc, "completed", {"lic": 1}) for cc in (3, 4)),
        ("waits", None, "completed", {"board": 1}),  # It checks that it has b1, as b2 is drained.
        ("canceled", None, "canceled", {"lic": 1}),
        ("drained", None, "completed", None),
        ("leased", None, "completed", {"rig": 1}),
    ]
    assert [job["status"] for job in jobs[1:4]] == [0, 1, 2]
    assert all("did not survive a restart" in job["reason"] for job in jobs[4:7])
    old_fence = max(job["lease"]["fence"] for job in jobs[4:7])
    assert all(job["lease"]["fence"] > old_fence for job in jobs[7:10])
    wait_for(lambda: not any(pool["leases"] for pool in client.rpc("pool.list")["pools"].values()))
