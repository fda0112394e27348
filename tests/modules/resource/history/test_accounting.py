"""What history makes of an eventlog whose times are known."""

import random
import shutil
from collections import Counter

import pytest
from pytest import approx

from fluxres.model.errors import InputError
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.modules.resource.history import index
from tests.modules.resource.history.log import HOUR_S, ORIGIN, Log, hours

SECOND = 1 / HOUR_S
STOPPED, CRASHED = ("not running", "rank 0 was stopped"), ("not running", "rank 0 crashed")


@pytest.fixture
def log(tmp_path):
    made = Log(tmp_path)
    yield made
    made.tables.close()


def names(reply):
    return [(event["name"], event["nodelist"]) for event in reply["events"]]


def reasons(status):
    return {ranks: drain["reason"] for ranks, drain in status["drain"].items()}


def test_overlapping_causes_count_each_hour_once_and_are_one_outage(log):
    log.start(0, "n[0-3]")
    log.add(1, "offline", "n1", cause="silent")
    log.add(2, "drain", "n[1-2]", source="health", reason="hot")
    log.add(3, "drain", "n1", reason="fan")
    log.add(4, "online", "n1")
    log.add(6, "undrain", "n1")
    report = log.report(0, 10)
    assert hours(report) == {("offline", "silent"): 1, ("health", "hot"): 9, ("admin", "fan"): 3}
    assert (report["node_hours"]["total"], report["node_hours"]["lost"]) == (40, 13)
    assert (report["availability"], report["outages"]) == (approx(27 / 40), 2)
    assert [tuple(n.values()) for n in report["worst_nodes"]] == [("n2", 8, 1), ("n1", 5, 1)]
    assert list(report["time_to_repair"].values()) == [1, *[5 * HOUR_S] * 4]
    assert hours(log.report(0, 10, top=1)) == {("health", "hot"): 9, ("other", "2 more reasons"): 4}
    assert hours(log.report(3 - SECOND, 3 + 2 * SECOND)) == approx(
        {("health", "hot"): 4 * SECOND, ("admin", "fan"): 2 * SECOND}
    )


@pytest.mark.parametrize(("last", "cause"), [("stop", STOPPED), ("alive", CRASHED)])
def test_time_without_rank_0_is_lost_on_every_node(log, last, cause):
    log.start(0, "n[0-1]")
    log.add(1, "drain", "n1", reason="fan")
    log.add(2 - SECOND, "offline", "n0", cause="stopped")
    log.add(2, last)
    log.start(7, "n[0-1]", online="")
    log.add(7 + SECOND, "online", "n[0-1]")
    log.add(7 + SECOND, "pending", "n[0-1]")
    log.add(7 + 2 * SECOND, "checked", "n[0-1]")
    log.add(8, "undrain", "n1")
    report, down = log.report(0, 10), 10 + 3 * SECOND
    assert (hours(report), report["outages"]) == (approx({("admin", "fan"): 2, cause: down}), 2)
    assert report["availability"] == approx((20 - 2 - down) / 20)
    planned = down if last == "stop" else 0
    split = [report["node_hours"][kind] for kind in ("planned", "unplanned", "not_running")]
    assert split == approx([planned, 2 + down - planned, down])
    kind = "planned" if last == "stop" else "unplanned"
    assert report["not_running_s"] == report[f"not_running_{kind}_s"] == 5 * HOUR_S
    assert report["time_to_repair"]["max_s"] == 7 * HOUR_S
    assert log.report(3, 4)["availability"] == 0
    then = log.at(3)
    assert (then["running"], then["online"], reasons(then)) == (False, "", {"1": "fan"})


def test_a_crash_counts_from_the_last_sign_of_life(log):
    log.start(0, "n0")
    log.start(5, "n0", last_alive=ORIGIN + 4 * HOUR_S)
    assert hours(log.report(0, 6)) == {CRASHED: 1}
    assert [log.at(hour)["running"] for hour in (3, 4.5)] == [True, False]


def test_a_first_start_and_the_undated_stops_of_format_1_are_not_counted(log):
    log.start(0, "n0", online="")
    log.add(SECOND, "online", "n0")
    log.start(5, "n0")
    report = log.report(0, 6)
    assert (report["availability"], report["outages"]) == (1, 0)
    assert report["node_hours"]["uncounted"] == approx(5)


def test_only_maintenance_is_planned_among_drains(log):
    log.start(0, "n[0-1]")
    log.add(1, "drain", "n0", source="maintenance", reason="firmware")
    log.add(2, "drain", "n1", reason="fan")
    counted = log.report(0, 3, top=1)["node_hours"]
    assert (counted["planned"], counted["unplanned"]) == (2, 1)


def test_a_node_that_does_not_come_up_with_the_instance_is_lost(log):
    log.start(0, "n[0-2]", online="n0")
    log.add(1, "online", "n1")
    assert hours(log.report(0, 2)) == {("offline", "not joined"): 3}


def test_excluded_and_removed_nodes_are_not_counted(log):
    log.start(0, "n[0-3]", online="n[1-3]", exclude="0")
    log.add(1, "exclude", "n1")
    log.add(2, "remove", "n3")
    log.add(2, "offline", "n3", cause="stopped")
    log.add(3, "stop")
    log.start(3, "n3,n[0-2]", online="n[0-2]")
    report = log.report(0, 4)
    assert hours(report) == {("offline", "not joined"): 2}
    assert (report["node_hours"]["total"], report["node_hours"]["excluded"]) == (11, 3)
    assert names(log.history("n[0-2]"))[2] == ("exclude", "n[0-1]")


def test_history_follows_the_host_and_outlasts_it(log):
    log.start(0, "n[1-2]")
    log.add(1, "drain", "n2", reason="fan")
    log.start(2, "new,n[1-2]")
    log.add(3, "drain", "n1", reason="disk")
    log.add(4, "from-the-future", "n2", what=[1])
    log.add(4, "supply", pool="matlab")
    log.start(5, "n1")
    events = log.history("N2.example.org")["events"]
    assert [(e["name"], e["context"].get("ranks")) for e in events] == [
        *[("restart", "1"), ("online", None), ("drain", None)],
        *[("restart", "2"), ("online", None), ("from-the-future", None), ("restart", "")],
    ]
    assert names(log.history("0", since=2.5, until=4)) == [("drain", "n1")]
    last = log.history("n[1-2]", until=4, limit=2)
    assert (names(last), last["more"]) == ([("drain", "n1"), ("from-the-future", "n2")], True)
    assert (reasons(log.at(1)), reasons(log.at(3))) == ({"1": "fan"}, {"1": "disk", "2": "fan"})
    with pytest.raises(InputError, match="no host n9"):
        log.history("n9")


def test_a_clock_that_steps_back_counts_no_hour_twice(log):
    log.start(0, "n[0-1]")
    log.add(4, "drain", "n0", reason="a")
    log.add(6, "undrain", "n0")
    log.add(5, "drain", "n0", reason="b")
    log.add(7, "undrain", "n0")
    assert hours(log.report(0, 9)) == {("admin", "a"): 2, ("admin", "b"): 1}
    assert [name for name, _ in names(log.history("n0"))[2:]] == ["drain", "undrain"] * 2


def test_imported_events_extend_history_backwards(log):
    log.start(0, "n[0-1]")
    log.add(-10, "drain", "n0", reason="old", imported=True)
    log.add(-8, "undrain", "n0", imported=True)
    log.add(-3, "drain", "n1", reason="still", imported=True)
    log.add(1, "import", events=3, userid=7, absent=[["far", ORIGIN - HOUR_S, "lent"]])
    log.add(2, "undrain", "n1")
    report = log.report(-100, 4)
    assert hours(report) == {("admin", "old"): 2, ("admin", "still"): 4}
    assert (report["node_hours"]["total"], report["imported_s"]) == (28, 10 * HOUR_S)
    assert (report["outages"], report["time_to_repair"]["max_s"]) == (2, 5 * HOUR_S)
    assert [reasons(log.at(h)) for h in (-9, 0.5, 1)] == [{"0": "old"}, {}, {"1": "still"}]
    assert [name for name, _ in names(log.history("n0"))[:3]] == ["drain", "undrain", "restart"]
    log.start(5, "far")
    assert reasons(log.at(5)) == {"0": "lent"}
    with pytest.raises(InputError, match="it begins at"):
        log.at(-11)


def test_retention_says_what_it_dropped_and_keeps_the_drains(log):
    log.start(0, "n[0-1]")
    log.add(1, "drain", "n1", reason="fan")
    log.add(2, "alive")
    log.add(5, "undrain", "n1")
    log.retain(3)
    first, second = log.history("n1")["events"]
    assert (first["context"]["drain"]["reason"], second["name"]) == ("fan", "undrain")
    report = log.report(0, 6)
    assert (report["truncated"], hours(report)) == (True, {("admin", "fan"): 3})
    with pytest.raises(InputError, match=r"resource\.history has dropped"):
        log.at(1.5)


@pytest.mark.parametrize("spoil", ["garbage", "a page", "another log's"])
def test_an_index_that_cannot_be_trusted_is_rebuilt(log, tmp_path, spoil):
    (other := tmp_path / "other").mkdir()
    for one, reason, hour in [(stranger := Log(other), "theirs", 2), (log, "ours", 1)]:
        one.start(0, "n0")
        one.add(hour, "drain", "n0", reason=reason)
        one.report(0, 3)
    stranger.tables.close()
    data = (path := tmp_path / "history.sqlite").read_bytes()
    if spoil == "another log's":
        shutil.copy(other / path.name, path)
    else:
        path.write_bytes(b"x" * 5000 if spoil == "garbage" else data[:-8192] + b"x" * 8192)
    assert hours(log.report(0, 3)) == {("admin", "ours"): 2}


def test_a_hole_or_a_malformed_event_costs_only_itself(log):
    log.add(0, "drain", idset="3", reason="of a run whose restart is lost")
    log.start(1, "n[0-1]")
    log.add(2, "drain", idset=5)
    log.add(2, "drain", "n1", reason="fan")
    assert hours(log.report(0, 3)) == {("admin", "fan"): 1}


def test_masks_hold_any_set():
    rng = random.Random(1)
    for density in (0.02, 0.5, 0.98, 1):
        ids = IdSet(n for n in range(400) if rng.random() < density)
        assert index.ids_of(index.masks(ids)) == ids


def random_hours(log, rng, count):
    """Writes an event in each hour, and yields what a model of single hosts blames for it."""
    everyone = list(Hostlist.parse("n[0-7]"))
    drains, hosts, offline, running = {host: {} for host in everyone}, [], set(), False
    for hour in range(count):
        some = rng.sample(hosts, rng.randint(1, 3)) if running else []
        source, roll = rng.choice(["admin", "health", "maintenance"]), rng.random()
        if not running:
            hosts, offline, running = rng.sample(everyone, rng.randint(4, 8)), set(), True
            log.start(hour, ",".join(hosts))
        elif roll < 0.05:
            log.add(hour, "stop")
            running = False
        elif roll < 0.35:
            log.add(hour, "drain", ",".join(some), source=source, reason=f"r{hour}")
            for host in some:
                drains[host].setdefault(source, f"r{hour}")
        elif roll < 0.7:
            log.add(hour, "undrain", ",".join(some), source=source)
            for host in some:
                drains[host] = {s: r for s, r in drains[host].items() if source not in (s, "admin")}
        else:
            log.add(hour, "offline" if roll < 0.8 else "online", ",".join(some), cause="silent")
            offline = offline | set(some) if roll < 0.8 else offline - set(some)
        yield {
            host: (None if running else STOPPED)
            or min(drains[host].items(), key=lambda drain: drain[0] != "admin", default=None)
            or (("offline", "silent") if host in offline else None)
            for host in hosts
        }


@pytest.mark.parametrize("seed", range(4))
def test_any_window_agrees_with_a_model_whatever_was_indexed_or_dropped(
    log, tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(index, "EVENTS_PER_SNAPSHOT", 17)
    rng, truth, oldest = random.Random(seed), [], 0
    for hour, blames in enumerate(random_hours(log, rng, 200)):
        truth.append(blames)
        if hour % 50 == 49:
            log.retain(oldest := rng.randint(oldest, hour - 20))
        if hour % 70 == 69:
            index.discard(str(tmp_path / "history.sqlite"))
        if hour % 10 == 9:
            since, until = sorted(rng.sample(range(oldest, hour + 2), 2))
            report, cells = log.report(since, until), truth[since:until]
            lost = [(host, blame) for cell in cells for host, blame in cell.items() if blame]
            assert hours(report) == approx(Counter(blame for _, blame in lost))
            assert report["node_hours"]["total"] == approx(sum(map(len, cells)))
            worst = {node["host"]: node["node_hours"] for node in report["worst_nodes"]}
            assert worst == approx(Counter(host for host, _ in lost))
            up = [rank for rank, blame in enumerate(truth[since].values()) if not blame]
            assert log.at(since + 0.5)["up"] == str(IdSet(up))
