"""Drains and availability in virtual time, against a model that keeps one entry for each rank."""

import random

import pytest

from fluxres.messages.resource import PastEvent
from fluxres.model import IdSet
from fluxres.model.idset import EMPTY
from fluxres.modules.resource.state import imported
from tests.modules.resource.pure import SIZE, Site

SOURCES = ("admin", "health", "maintenance")


def model_order(model, verb, hosts, reason, mode, source, only=None):
    """`model` maps (host, source) to its drains, oldest first, each as (reason, stop)."""
    keys = [(host, source) for host in hosts]
    if only is not None:
        matched = [key for key in keys if only in dict(model.get(key, ()))]
        for key in matched:
            if not (rest := [drain for drain in model.pop(key) if drain[0] != only]):
                continue
            model[key] = rest
        return bool(matched)
    if verb in ("undrain", "overrule"):
        seen = [(h, s) for h, s in model if h in hosts and source in (s, "admin")]
        if not mode and {host for host, _ in seen} != set(hosts):
            return False
        for key in seen if verb == "overrule" else keys:
            model.pop(key, None)
        return True
    stop, held = verb == "down", [drain for key in keys for drain in model.get(key, ())]
    if not mode and any(why and (stopped or not stop) for why, stopped in held):
        return False
    for key in keys:
        old = dict(model.get(key, ()))
        if "overwrite" in mode or not old:
            old = {reason: stop or any(old.values())}
        elif source != "admin":
            ((why, stopped),) = old.items()
            old = {why or reason: stop or stopped}
        elif reason or stop:
            old[reason] = stop or old.get(reason, False)
        model[key] = list(old.items())
    return True


def held_in(site):
    found = {}
    for drain, ranks in sorted(site.state.drains.groups.items(), key=lambda pair: pair[0].id):
        for rank in ranks:
            found.setdefault((site.hosts[rank], drain.source), []).append(
                (drain.reason, drain.stop)
            )
    return found


def some(rng, ranks):
    return IdSet(rng.sample(list(ranks), rng.randint(0, len(ranks))))


def test_random_schedules_agree_with_the_model():
    for seed in range(75):
        rng, site, model = random.Random(seed), Site(), {}
        online = torpid = EMPTY
        for _ in range(40):
            match rng.choice(["order", "order", "order", "see", "checkpoint", "restart"]):
                case "order":
                    verb = rng.choice(["drain", "drain", "drain", "down", "undrain", "overrule"])
                    ranks = IdSet(rng.sample(range(SIZE), rng.randint(1, 3)))
                    mode = rng.choice(["", "", "update", "overwrite", "force-overwrite"])
                    how = rng.choice(["", "fan", "psu"]), mode, rng.choice(SOURCES)
                    if verb == "overrule":
                        how = *how[:2], "admin"
                    elif verb == "undrain":
                        how = *how, rng.choice([None, "fan", "psu"])
                    hosts = [site.hosts[rank] for rank in ranks]
                    assert site.order(verb, ranks, *how) == model_order(model, verb, hosts, *how)
                case "see":
                    left, online = some(rng, online), some(rng, range(SIZE))
                    site.see(online, torpid := some(rng, online), left)
                case "checkpoint":
                    site.checkpoint()
                case "restart":
                    site.restart([f"n{number}" for number in rng.sample(range(SIZE + 2), SIZE)])
                    online = torpid = EMPTY
            present = {key: drain for key, drain in model.items() if key[0] in site.hosts}
            drained = IdSet(site.hosts.index(host) for host, _ in present)
            stopped = IdSet(
                site.hosts.index(h) for (h, _), held in present.items() if any(dict(held).values())
            )
            assert held_in(site) == present, seed
            assert site.state.drains.stopped == stopped, seed
            assert site.state.up == site.told_up == online - torpid - drained, seed


@pytest.mark.parametrize(
    ("mode", "reason", "timestamp"),
    [("update", "old", 10), ("overwrite", "new", 10), ("force-overwrite", "new", 20)],
)
def test_the_mode_says_what_a_second_drain_replaces(mode, reason, timestamp):
    site = Site()
    for site.now, why in [(10, "old"), (20, "new")]:
        site.order("drain", IdSet([1]), why, mode)
    (drain,) = site.state.drains.shown()
    assert (drain.reason, drain.timestamp) == (reason, timestamp)


def test_a_rank_that_left_and_is_back_already_still_goes_offline_first():
    site = Site()
    site.see(IdSet([0, 1]))
    assert site.see(IdSet([0, 1]), left=IdSet([1])) == ["offline", "down", "online", "up"]
    assert site.see(IdSet([0, 1])) == []


def test_a_drain_outlasts_an_exclusion_at_a_restart():
    site = Site()
    site.order("drain", IdSet([1]), "bad DIMM")
    site.restart(site.hosts, excluded=IdSet([1]))
    site.restart(site.hosts)
    assert site.drains() == {("n1", "admin"): ("bad DIMM", False)}


def test_imported_events_do_in_one_go_what_they_would_one_by_one():
    for seed in range(30):
        rng, site = random.Random(seed), Site()
        site.order("drain", IdSet([1, 2]), "made here")
        past, drains = [], site.state.drains
        for time in range(1, 60):
            ranks = IdSet.below(300) if rng.random() < 0.1 else some(rng, range(SIZE))
            what = rng.choice(["drain", "drain", "undrain"]), ranks, rng.choice(["", "a", "b"])
            event = imported.event_of(PastEvent(time, *what, rng.randrange(3)), "", 0)
            past.append((time, event))
            is_drain = what[0] == "drain"
            drains = drains.after_drain(event, time, 0) if is_drain else drains.after_undrain(event)
        assert imported.after(site.state.drains, past) == drains, seed
