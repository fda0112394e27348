import os
import time
from datetime import datetime

import pytest

from fluxres.model.idset import IdSet
from fluxres.model.windows import Window
from fluxres.modules.resource.reservations import next_occurrence
from tests.instance import error_line, wait_for
from tests.modules.job_manager.work import await_all, ended, nodes, row, submit

OTHER = 4242


@pytest.fixture(scope="module")
def site(module_instance):
    return module_instance("--simulate", *nodes("n[0-1]"))


@pytest.fixture
def client(site):
    yield (client := site.client())
    client.rpc("job-manager.cancel", {"all": True})
    await_all(client)
    client.rpc("resource.reservation-cancel", {"ids": [one["id"] for one in listed(client)]})


def listed(client):
    return client.rpc("resource.reservation-list")["reservations"]


def reserve(site, user, start, *more, check=True):
    words = "--users", user, "--start", start, "--duration", "1h", *more
    return site.cli("resource", "reservation", "add", *words, check=check)


def test_only_its_users_get_the_nodes_and_none_is_drained(site, client):
    reserve(site, OTHER, "now", "n0", "demo")
    reserve(site, os.getuid(), "now", "n1")
    client.rpc("module.reload", {"name": "resource"})
    mine = submit(client)
    assert (ended(client, mine)[0], row(client, mine)["nodelist"]) == ("completed", "n1")
    both, theirs = submit(client, nodes=2, slots=2), listed(client)[0]["id"]
    wait_for(lambda: f"in reservation {theirs} until" in row(client, both)["reason"])
    assert not client.rpc("resource.status")["drain"]
    assert not client.rpc("resource.maintenance-list")["maintenance"]
    assert site.cli("resource", "reservation", "list", "-n").stdout.split()[1] == "active"
    site.cli("resource", "reservation", "cancel", theirs)
    assert ended(client, both)[0] == "completed"


def test_only_jobs_that_end_in_time_start_before_it(site, client):
    reserve(site, OTHER, "+1h", "n[0-1]")
    long, short = submit(client, duration_s=7200), submit(client, duration_s=60)
    assert ended(client, short)[0] == "completed"
    assert "would run into reservation" in row(client, long)["reason"]


def test_what_cannot_be_kept_is_refused(site, client):
    job = submit(client, "sleep 600", nodes=2, slots=2)
    wait_for(lambda: row(client, job)["state"] == "running")
    reserve(site, OTHER, "+1h", "--force", "n1")
    for words, said in [
        ((OTHER, "+1h", "n0"), f"of other users may still run at its start: {job}"),
        ((OTHER, "+90m", "n1"), "has rank 1 (n1) then"),
        (("no-such-user", "+1h", "n0"), "no user 'no-such-user'"),
        ((OTHER, "+1h", "--every", "30min", "n0"), "recur after more time than it lasts"),
    ]:
        assert said in error_line(reserve(site, *words, check=False))


def test_one_recurs_and_another_ends(client):
    request = {"users": [OTHER], "end": time.time() + 0.5}
    daily = client.rpc("resource.reservation-add", request | {"targets": "0", "every": 3600})
    client.rpc("resource.reservation-add", request | {"targets": "1", "end": time.time() + 0.5})
    wait_for(
        lambda: (
            [(w["id"], w["start"]) for w in listed(client)]
            == [(daily["id"], daily["start"] + 3600)]
        )
    )


def test_a_daily_one_keeps_its_hour_over_a_change_of_clocks_and_an_outage(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        start = datetime(2027, 3, 20, 22).timestamp()
        window = Window(1, IdSet([0]), start, start + 3600, users=(1,), every=86400)
        later = next_occurrence(window, datetime(2027, 4, 2, 22, 30).timestamp())
        shown = datetime.fromtimestamp(later.start)
    time.tzset()
    assert shown == datetime(2027, 4, 2, 22)
