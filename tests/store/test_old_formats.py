"""Whole state folders that earlier releases wrote. Format 1 had no pools."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from tests.instance import fluxres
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


@pytest.mark.parametrize("recovered", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_an_old_folder_opens_whole_and_gets_checksums(instance, tmp_path, version, recovered):
    (state := tmp_path / "state").mkdir()
    for dump in Path(__file__).with_name(f"format-{version}").iterdir():
        with contextlib.closing(sqlite3.connect(state / f"{dump.stem}.sqlite")) as db:
            db.executescript(dump.read_text())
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
