"""History's commands on real instances."""

import contextlib
import csv
import json
import os
import pwd
import re
import sqlite3
import time
from pathlib import Path

import pytest

from fluxres.cli.resource.history import _row
from tests.instance import error_line, fluxres, wait_for
from tests.modules.resource.queries import await_status, configured, events, order, reasons, status

NASTY = "=cmd()\n\x1b[31m"
SHOWN = r"=cmd()\n\x1b[31m"


@pytest.fixture(scope="module")
def past(module_instance):
    """An instance, and a time at which n1 was drained, which it no longer is."""
    guests = ("--conf", "access.allow-guest-user=true")
    running = module_instance("--size", 2, "--hosts", "n[0-1]", *configured("n[0-1]"), *guests)
    await_status(client := running.client(), up="0-1")
    order(client, "drain", "n1", NASTY)
    then = time.time()
    order(client, "undrain", "n1")
    return running, then


def test_history_from_another_rank(past):
    def history(*flags):
        return past[0].cli("resource", "history", "n1", *flags, rank=1).stdout

    assert json.loads(history("--json", "--limit", 4))[0]["context"]["reason"] == NASTY
    (line,) = [line for line in history("--since", "-1h").splitlines() if " drain " in line]
    assert line.split()[2:] == ["drain", "n1", pwd.getpwuid(os.getuid()).pw_name, SHOWN]


def test_a_past_status_shows_who_drained_and_takes_the_other_flags(past):
    def then(*flags):
        return past[0].cli("resource", "status", "--at", past[1], *flags).stdout

    assert then("-n", "-i", "n1").split()[-3:] == [pwd.getpwuid(os.getuid()).pw_name, SHOWN, "n1"]
    assert then("-s", "avail", "-no", "{nodelist}") == "n0\n"
    (row,) = json.loads(then("--json", "-i", "1"))
    assert (row["reason"], row["userid"]) == (NASTY, os.getuid())


def test_the_report_in_each_form(past):
    def report(*flags):
        return past[0].cli("resource", "report", "--since", "-30d", *flags).stdout

    drained, undrained = (e["timestamp"] for e in events(past[0].client()) if "drain" in e["name"])
    lost = (undrained - drained) / 3600
    assert json.loads(report("--json"))["by_reason"] == [
        {"cause": "drained", "source": "admin", "reason": NASTY, "node_hours": lost}
    ]
    row = ["by_reason", "admin", f"'{SHOWN}", str(lost), "node-hours"]
    assert row in csv.reader(report("--csv").splitlines())
    assert f"100.0% admin {SHOWN}\n" in report()


def test_the_report_counts_a_stop_and_a_crash_of_rank_0(instance, tmp_path):
    flags = ("--simulate", *configured("n[0-3]"), "--statedir", tmp_path)
    instance(*flags).stop()
    await_status((running := instance(*flags)).client(), up="0-3")
    quiet_since = time.time()
    wait_for(lambda: (tmp_path / "alive").stat().st_mtime > quiet_since)
    running.kill(0)
    running.process.wait()
    await_status(client := (running := instance(*flags)).client(), up="0-3")
    restart = [event for event in events(client) if event["name"] == "restart"][-1]
    assert restart["context"]["last_alive"] > quiet_since
    down_s = restart["timestamp"] - restart["context"]["last_alive"]

    report = json.loads(running.cli("resource", "report", "--json").stdout)
    assert report["not_running_unplanned_s"] == pytest.approx(down_s)
    assert report["not_running_planned_s"] > 0 and report["outages"] == 8
    counted = report["node_hours"]
    assert counted["planned"] + counted["unplanned"] == pytest.approx(counted["lost"])
    assert report["availability"] == pytest.approx(counted["up"] / counted["total"])
    rows = list(csv.reader(running.cli("resource", "report", "--csv").stdout.splitlines()))
    for kind in ("planned", "unplanned"):
        assert ["summary", kind, "", str(counted[kind]), "node-hours"] in rows
    text = running.cli("resource", "report").stdout
    assert re.search(r"Availability +[\d.]+% \(lost: [\d.]+% planned, [\d.]+% unplanned\)", text)
    assert "rank 0 crashed" in text and "rank 0 was stopped" in text


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_guests_may_ask(past):
    os.seteuid(65534)
    try:
        guest = past[0].client(1)
    finally:
        os.seteuid(0)
    assert guest.rpc("resource.history", {"targets": "n1"})["events"]
    assert guest.rpc("resource.status-at", {"time": past[1]})["drain"].keys() == {"1"}
    assert guest.rpc("resource.report", {})["outages"] == 1


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("history n7", "no host n7"),
        ("status --at tomorrow --from-stdin", "leave out --from-stdin"),
        ("status --at +1h", "has not come yet"),
        ("report --since -1h --until -2h", "swap them"),
        ("report --until -1d", "no history of that time"),
    ],
)
def test_refusals(past, words, text):
    assert text in error_line(past[0].cli("resource", *words.split(), check=False))


def test_an_unknown_event_is_shown_plainly():
    event = {"timestamp": 1, "name": "new", "nodelist": "n1", "context": {"a": [1], "seq": 2}}
    assert _row(event)[1:] == ["new", "n1", "-", "a=[1]"]


def test_a_store_of_format_1_has_its_history(instance, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "resource.sqlite")) as database:
        database.executescript((Path(__file__).parent.parent / "store-v1.sql").read_text())
    client = instance("--simulate", *configured("n[0-3]"), "--statedir", tmp_path).client()
    found = client.rpc("resource.history", {"targets": "gone"})["events"]
    assert [event["name"] for event in found] == ["restart", "drain", "restart"]
    assert client.rpc("resource.status-at", {"time": 1798202855.907})["drain"].keys() == {"4"}


def test_retention_begins_at_a_reload_and_keeps_the_state(instance, tmp_path):
    config, state = tmp_path / "site.toml", tmp_path / "state"
    config.write_text(text := '[resource]\nconfig = [{hosts = "n[0-3]", cores = "0"}]\n')
    flags = ("--simulate", "--config", config, "--statedir", state)
    with instance(*flags) as running:
        await_status(client := running.client(), up="0-3")
        since = {"epoch": status(client)["epoch"], "seq": status(client)["seq"]}
        order(client, "drain", "n1", "fan")
        config.write_text(f'{text}history = "0"\n')
        client.rpc("config.reload")
        wait_for(lambda: [event["name"] for event in events(client)] == ["truncate"])
        with client.stream("resource.journal") as journal:
            assert journal.next()["R"]["execution"]["nodelist"] == ["n[0-3]"]
        with client.stream("resource.journal", {"since": since}) as journal:
            first = journal.next()
            assert (first["snapshot"], first["events"][0]["name"]) == (True, "truncate")
        assert "dropped; drained since" in running.cli("resource", "history", "n1").stdout
        running.kill(0)
        running.process.wait()
    fluxres("store", "check", state)
    with contextlib.closing(sqlite3.connect(state / "resource.sqlite")) as database:
        database.executescript("DELETE FROM checkpoint")
    assert "are lost" not in fluxres("store", "recover", state).stderr.replace("pools are lost", "")
    assert reasons(instance(*flags[:-1], f"{state}.recovered").client()) == {"1": "fan"}
