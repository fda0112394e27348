"""What a state folder carries from one start to the next."""

import contextlib
import re
import sqlite3
from pathlib import Path

import pytest

from tests.instance import error_line, fluxres
from tests.modules.resource.queries import configured, events, order, reasons, status
from tests.store.disks import execute

VERSION_1 = Path(__file__).with_name("store-v1.sql")


@pytest.fixture
def start(instance, tmp_path):
    return lambda hosts: instance("--hosts", hosts, *configured(hosts), "--statedir", tmp_path)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "resource.sqlite"


def test_a_drain_follows_its_host_and_waits_for_one_that_left(start):
    with start("n[1-3]") as running:
        order(running.client(), "drain", "n2", "fan")
        order(running.client(), "down", "n3", "smoke")
    with start("new,n[1-2]") as running:
        assert reasons(running.client()) == {"2": "fan"}
    with start("n3,n2") as running:
        assert reasons(running.client()) == {"0": "smoke", "1": "fan"}
        assert status(running.client())["stopped"] == "0"


def test_ranks_of_one_host_keep_their_own_drains(start):
    with start("a,a,a") as running:
        order(running.client(), "drain", "1", "second")
    assert reasons(start("b,a,b,a,a").client()) == {"3": "second"}


def test_a_start_reads_only_what_follows_the_last_checkpoint(start, store):
    running = start("n[0-1]")
    client = running.client()
    order(client, "drain", "0", "early")
    drain = {"targets": "1", "reason": "often", "mode": "overwrite"}
    for reply in [client.stream("resource.drain", drain) for _ in range(1200)]:
        reply.next()
    order(client, "drain", "1", "late", mode="overwrite")
    running.kill(0)
    running.process.wait()
    execute(store, "DELETE FROM events WHERE seq < 1000")
    assert reasons(start("n[0-1]").client()) == {"0": "early", "1": "late"}


def test_a_store_of_format_1_opens_whole(start, store):
    execute(store, VERSION_1.read_text())
    with contextlib.closing(sqlite3.connect(store)) as database:
        rows = database.execute("SELECT seq, timestamp, name FROM events ORDER BY seq").fetchall()
        (epoch,) = database.execute("SELECT epoch FROM meta").fetchone()
    client = start("gone,n[0-3]").client()
    now, history = status(client), events(client)
    assert {ranks: (d["reason"], d["source"]) for ranks, d in now["drain"].items()} == {
        "0": ("lent out", "admin"),
        "2": ("bad fan\né", "admin"),
        "3": ("too hot", "health"),
        "4": ("smoke", "admin"),
    }
    assert (now["stopped"], now["epoch"]) == ("4", epoch)
    assert [(e["context"]["seq"], e["timestamp"], e["name"]) for e in history[: len(rows)]] == rows


@pytest.mark.parametrize(
    ("damage", "text"),
    [
        ("PRAGMA user_version = 4", "store format 4"),
        ("DELETE FROM checkpoint", "damaged"),
        ("UPDATE checkpoint SET state = x'80'", "damaged"),
        ("UPDATE meta SET reserved = 'x'", "damaged"),
        ("UPDATE meta SET reserved = 3", "damaged"),
        ("UPDATE events SET context = '{}' WHERE name = 'undrain'", r"event \d+"),
        ("UPDATE events SET context = json_set(context, '$.idset', 5)", r"event \d+"),
    ],
)
def test_a_store_that_cannot_be_trusted_stops_the_start_and_is_kept(store, damage, text):
    execute(store, f"{VERSION_1.read_text()}PRAGMA journal_mode = WAL; {damage}")
    before = store.read_bytes()
    line = error_line(fluxres("start", "--statedir", store.parent, "true", check=False))
    assert str(store) in line and re.search(text, line)
    assert store.read_bytes() == before
