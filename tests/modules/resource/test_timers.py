"""Deadlines, drains that lift themselves, and maintenance windows, in virtual time."""

import pytest
from msgspec.structs import replace

from fluxres.messages.resource import MAX_AHEAD_S, Terms
from fluxres.model import IdSet, InputError
from fluxres.model.idset import EMPTY
from fluxres.modules.resource import events, maintenance
from fluxres.modules.resource.drain import MAX_DRAINS, Order
from fluxres.modules.resource.state.drains import Drain, Drains
from tests.modules.resource.pure import SIZE, Site

ALL, ONE, TWO = IdSet.below(SIZE), IdSet([1]), IdSet([1, 2])


@pytest.fixture
def site():
    site = Site()
    site.see(ALL)
    site.now = 100.0
    return site


def plan(site, ranks, start, end, reason="work"):
    return site.do(maintenance.add, Order(ranks, 0, reason), start, end)


def cancel(site, *ids):
    return site.do(maintenance.cancel, list(ids), Order(EMPTY, 0))


def test_a_deadline_stops_the_work_and_the_drain_then_lifts_itself(site):
    site.order("drain", ONE, "fan", by="alice", deadline_s=50, duration_s=200)
    assert site.wait_until(149.9) == []
    assert site.wait_until(150) == ["drain"]
    (drain,) = site.state.drains.groups
    assert (drain.stop, drain.reason, drain.by, drain.timestamp) == (True, "fan", "alice", 100)
    assert site.wait_until(299.9) == []
    assert site.wait_until(300) == ["undrain", "up"]


def test_a_drain_that_lifts_itself_lifts_no_other(site):
    site.order("drain", ONE, "too hot", source="health")
    site.order("drain", TWO, "cooling", duration_s=10)
    site.wait_until(200)
    assert site.drains() == {("n1", "health"): ("too hot", False)}


def test_each_of_two_drains_keeps_its_own_timers(site):
    site.order("drain", ONE, "first", deadline_s=50, duration_s=900)
    site.order("drain", ONE, "second", "update", duration_s=20)
    assert site.wait_until(500) == ["undrain", "drain"]
    assert site.drains() == {("n1", "admin"): ("first", True)}


def test_an_undrain_calls_the_timers_off(site):
    site.order("drain", ONE, "first", deadline_s=10, duration_s=20)
    site.order("undrain", ONE)
    site.order("drain", ONE, "second")
    assert site.wait_until(1000) == []


def test_lifting_a_drain_restores_exactly_what_was_under_it(site):
    site.order("drain", ONE, "let it finish")
    site.order("drain", IdSet([2]))
    site.order("drain", IdSet([3]), duration_s=7200)
    before = site.state.drains
    site.order("drain", ALL, "upgrade", "update", deadline_s=60)
    site.restart(site.hosts)
    site.order("undrain", ALL, only="upgrade")
    assert site.state.drains == before
    assert site.wait_until(8000) == ["undrain"]
    assert site.state.drains.ranks == TWO and not site.state.drains.stopped


@pytest.mark.parametrize("reason", ["reboot", ""])
def test_a_stop_that_lifts_itself_leaves_the_drain_under_it(site, reason):
    site.order("drain", ONE, "fan")
    before = site.state.drains
    site.order("down", ONE, reason, duration_s=10)
    assert site.drains() == {("n1", "admin"): (reason or "fan", True)}
    site.wait_until(200)
    assert site.state.drains == before


@pytest.mark.parametrize(("first", "mode"), [("cooling", "update"), ("", "update"), ("", "")])
def test_a_drain_with_no_reason_outlasts_one_that_lifts_itself(site, first, mode):
    site.order("drain", ONE, first, duration_s=10)
    assert site.order("drain", ONE, "", mode)
    site.wait_until(200)
    assert site.drains() == {("n1", "admin"): ("", False)}


def test_an_order_that_is_repeated_is_one_drain_and_others_have_a_limit(site):
    for _ in range(3):
        site.order("drain", ONE, "Fan", "update", duration_s=60)
    assert len(site.state.drains.groups) == 1
    for number in range(1, MAX_DRAINS):
        site.order("drain", ONE, f"reason {number}", "update")
    with pytest.raises(InputError, match="the limit"):
        site.order("drain", ONE, "one more", "update")
    site.order("drain", ONE, "all in one", "overwrite")
    assert len(site.state.drains.groups) == 1


def test_timers_and_windows_hold_for_an_excluded_node(site):
    site.order("drain", ONE, "fan", deadline_s=50)
    plan(site, IdSet([2]), 120, 300)
    site.restart(site.hosts, excluded=TWO)
    site.wait_until(200)
    site.restart(site.hosts)
    assert site.drains() == {("n1", "admin"): ("fan", True), ("n2", "maintenance"): ("work", True)}


def test_a_plain_undrain_leaves_a_window_as_it_is(site):
    plan(site, TWO, 0, 900)
    before = site.state
    site.order("drain", ONE, "fan")
    site.order("undrain", TWO)
    site.restart(site.hosts)
    assert (site.state.drains, site.state.windows) == (before.drains, before.windows)


def test_each_of_two_windows_has_its_own_reason_and_end(site):
    plan(site, ONE, 0, 300, "short")
    plan(site, ONE, 0, 900, "long")
    site.wait_until(300)
    assert site.drains() == {("n1", "maintenance"): ("long", True)}


def test_windows_that_share_a_drain_of_format_2_can_be_cancelled_one_by_one(site):
    plan(site, TWO, 0, 900, "long")
    plan(site, ONE, 0, 300, "short")
    shared = Drain("maintenance", 100.0, "long", True, 0, until=900.0)
    site.state = replace(site.state, drains=Drains.of([(shared, TWO)]))
    cancel(site, 1)
    assert site.drains() == {("n1", "maintenance"): ("short", True)}
    cancel(site, 2)
    assert site.drains() == {}


def test_events_of_format_2_replay_as_they_did(site):
    """A second drain was merged into the first, and an admin's undrain lifted every source's."""

    def post(kind, idset, source="admin", **more):
        event = kind(IdSet.parse(idset), nodelist="", source=source, overwrite=0, userid=0, **more)
        site.do(lambda draft: draft.post(event, timestamp=1.0))

    post(events.Drain, "1-2", reason="fan", until=50.0)
    post(events.Drain, "1", reason="upgrade", deadline=20.0)
    post(events.Drain, "2-3", "health", reason="hot")
    post(events.Undrain, "2")
    post(events.Undrain, "3", cause="matched")
    assert site.state.drains.groups == {
        Drain("admin", 1.0, "fan", False, 0, deadline=20.0): ONE,
        Drain("health", 1.0, "hot", False, 0): IdSet([3]),
    }


@pytest.mark.parametrize(
    ("old", "mode", "new", "timers"),
    [
        ({}, "update", {"duration_s": 10}, (0, 0)),
        ({"duration_s": 10}, "update", {}, (0, 0)),
        ({"duration_s": 10}, "update", {"duration_s": 50}, (0, 151)),
        ({"duration_s": 50}, "update", {"duration_s": 10}, (0, 150)),
        ({}, "update", {"deadline_s": 10}, (111, 0)),
        ({"deadline_s": 10}, "update", {"deadline_s": 50}, (110, 0)),
        ({"deadline_s": 10, "duration_s": 20}, "overwrite", {}, (0, 0)),
        ({"deadline_s": 10}, "overwrite", {"deadline_s": 50, "duration_s": 60}, (151, 161)),
    ],
)
def test_only_force_shortens_a_drain_or_puts_a_deadline_off(site, old, mode, new, timers):
    site.order("drain", ONE, "old", **old)
    site.order("drain", ONE, "new", mode, **new)
    assert [(drain.deadline, drain.until) for drain in site.state.drains.shown()] == [timers]


@pytest.mark.parametrize(
    ("timers", "fault"),
    [
        ({"duration": 0}, "lift itself at once"),
        ({"deadline": 60, "duration": 30}, "before its deadline"),
        ({"deadline": MAX_AHEAD_S + 1}, "ten years"),
        ({"by": "a\nb"}, "no user's name"),
    ],
)
def test_timers_that_make_no_sense_are_refused(timers, fault):
    with pytest.raises(InputError, match=fault):
        Terms(**timers)


def test_timers_and_windows_follow_their_hosts_through_a_restart(site):
    site.order("drain", ONE, "fan", deadline_s=100)
    site.order("drain", IdSet([2]), "brief", duration_s=10)
    plan(site, IdSet([3]), 120, 300)
    plan(site, IdSet([4]), 120, 140)
    site.now = 150
    site.restart(["new", *site.hosts])
    site.wait_until(160)
    assert site.drains() == {("n1", "admin"): ("fan", False), ("n3", "maintenance"): ("work", True)}
    site.wait_until(300)
    assert site.drains() == {("n1", "admin"): ("fan", True)}
    plan(site, ONE, 400, 500)
    assert [window.id for window in site.state.windows.all] == [3]


def test_a_host_that_was_away_for_the_end_of_its_window_comes_back_undrained(site):
    plan(site, ONE, 0, 200)
    hosts = site.hosts
    site.restart(["n0"])
    site.wait_until(300)
    site.restart(hosts)
    site.wait_until(310)
    assert site.drains() == {}


def test_a_window_takes_its_ranks_down_and_gives_them_back(site):
    assert plan(site, TWO, 200, 300) == ["maintenance-add"]
    site.order("drain", ONE, "bad fan")
    assert site.wait_until(200) == ["maintenance-start", "drain", "down"]
    assert site.state.drains.stopped == TWO
    assert site.wait_until(300) == ["maintenance-end", "undrain", "up"]
    assert site.state.up == ALL - ONE and not site.state.windows.all


@pytest.mark.parametrize("second_start", [250, 300])
def test_a_rank_in_two_windows_is_never_up_between_them(site, second_start):
    plan(site, TWO, 200, 300)
    plan(site, ONE, second_start, 400)
    assert site.wait_until(399).count("down") == 1
    assert site.state.up == ALL - ONE
    site.wait_until(400)
    assert site.state.up == ALL


def test_cancelling_one_of_two_windows_leaves_the_other(site):
    plan(site, TWO, 0, 900, "long")
    plan(site, ONE, 0, 300, "short")
    cancel(site, 1)
    assert site.drains() == {("n1", "maintenance"): ("short", True)}
    site.wait_until(300)
    assert site.state.up == ALL


def test_an_admin_may_give_a_node_back_early(site):
    plan(site, TWO, 0, 900)
    plan(site, ONE, 1000, 2000)
    site.order("overrule", ONE)
    site.restart(site.hosts)
    site.see(ALL)
    assert [window.ranks for window in site.state.windows.all] == [TWO - ONE, ONE]
    assert site.wait_until(800) == []
    cancel(site, 1)
    assert site.state.up == ALL


def test_a_window_ends_when_its_last_node_is_given_back(site):
    plan(site, TWO, 0, 900)
    site.order("overrule", TWO)
    assert site.state.up == ALL and not site.state.windows.all


def test_a_cancel_with_an_unknown_window_cancels_none(site):
    plan(site, ONE, 200, 300)
    with pytest.raises(OSError, match="no window 7"):
        cancel(site, 1, 7)
    assert len(site.state.windows.all) == 1


@pytest.mark.parametrize(("start", "end"), [(300, 200), (10, 20), (200, 2 * MAX_AHEAD_S)])
def test_a_window_must_end_after_its_start_and_within_reach(site, start, end):
    with pytest.raises(InputError, match="the window"):
        plan(site, ONE, start, end)
