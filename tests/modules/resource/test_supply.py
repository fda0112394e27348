"""Pools' supply in the resource module."""

import json

import pytest

from fluxres.model import InputError
from fluxres.model.idset import EMPTY
from fluxres.model.pools import Supply
from fluxres.modules.resource import supply
from fluxres.modules.resource.drain import Order
from tests.instance import PATIENCE_S, error_line
from tests.modules.resource.pure import Site
from tests.modules.resource.queries import configured, contexts

POOLS = {"lic": Supply(2), "board": Supply(2, ("b0", "b1")), "lab": Supply(9, (), True)}


def drain(site, pool, *items, **more):
    return site.do(supply.drain, pool, items, Order(EMPTY, 0, "bent", **more))


def test_a_size_that_was_set_holds_until_the_configured_one_changes():
    site = Site(POOLS)
    assert site.do(supply.set_size, " LIC", 5, 0) == ["supply"]
    site.restart(site.hosts)
    assert site.state.pools["lic"].size == 5
    site.pools = {"lic": Supply(3)}
    site.restart(site.hosts)
    assert site.state.pools == {"lic": Supply(3)}


def test_an_items_drain_outlasts_a_restart_and_its_absence():
    site = Site(POOLS)
    site.do(supply.set_lent, "lab", ["x", "y"])
    drain(site, "lab", "X")
    site.restart(site.hosts)
    assert site.state.pools["lab"] == POOLS["lab"]
    site.do(supply.set_lent, "lab", ["x", "z"])
    assert (site.state.pools["lab"].drained, site.state.pools["lab"].usable) == ({"x": "bent"}, 1)


def test_an_items_drain_may_lift_itself():
    site = Site(POOLS)
    drain(site, "board", "b1", duration_s=60)
    site.restart(site.hosts)
    assert site.wait_until(100) == ["pool-undrain"]
    assert site.state.pools == POOLS


def test_an_item_keeps_the_drain_under_one_that_is_lifted():
    site = Site(POOLS)
    drain(site, "board", "b1", duration_s=60)
    before = site.state.supplies.drains
    site.do(supply.drain, "board", ["b0", "b1"], Order(EMPTY, 0, "reflash", "update"))
    site.restart(site.hosts)
    assert site.state.pools["board"].drained == {"b0": "reflash", "b1": "bent"}
    site.do(supply.undrain, "board", ["b0", "b1"], Order(EMPTY, 0), "Reflash")
    assert site.state.supplies.drains == before
    site.do(supply.drain, "board", ["b1"], Order(EMPTY, 0, "wet", "update"))
    site.wait_until(100)
    assert site.state.pools["board"].drained == {"b1": "wet"}


@pytest.mark.parametrize(
    ("command", "args", "fault"),
    [
        (supply.set_size, ("nope", 1, 0), "no pool 'nope': use one of lic, board, lab"),
        (supply.set_size, ("lic", -1, 0), "-1 is out of range"),
        (supply.set_size, ("board", 3, 0), "use 0 to 2, as pool board has 2 items"),
        (supply.set_lent, ("board", ["x"]), "has no provider"),
        (supply.drain, ("lic", ["x"], Order(EMPTY, 0)), "has no named items"),
        (supply.drain, ("board", ["b0", "p", "q"], Order(EMPTY, 0)), "has no item p, q"),
    ],
)
def test_what_a_pool_cannot_do_is_refused(command, args, fault):
    with pytest.raises(InputError, match=fault):
        Site(POOLS).do(command, *args)


def test_pools_show_in_discover_and_their_changes_in_monitor_and_the_eventlog(instance):
    pools = "--conf", "pools.lic.size=2", "--conf", 'pools.board.items=["b0", "b1"]'
    running = instance("--size", 2, *configured("n[0-1]"), *pools)
    client = running.client(1)
    first = {"lic": {"size": 2}, "board": {"size": 2, "items": ["b0", "b1"], "drained": {}}}
    r = json.loads(running.cli("resource", "discover").stdout)
    assert r["attributes"]["fluxres"]["pools"] == first
    monitor = client.stream("resource.monitor")
    assert monitor.next(PATIENCE_S)["pools"] == first

    client.rpc("resource.supply", {"pool": "lic", "size": 7})
    assert monitor.next(PATIENCE_S)["pools"]["lic"] == {"size": 7}
    assert [(c["pool"], c["size"]) for c in contexts(client, "supply")][-1] == ("lic", 7)
    for words, drained in [
        (["resource", "drain", "board:b1", "bent", "pins"], {"b1": "bent pins"}),
        (["resource", "undrain", "B1"], {}),
        (["pool", "drain", "board", "b0,", "b1", "wet"], {"b0": "wet", "b1": "wet"}),
    ]:
        running.cli(*words)
        last = monitor.next(PATIENCE_S)
        assert last["pools"]["board"]["drained"] == drained
    again = running.cli("pool", "drain", "board", "b0", "more", check=False)
    assert "board:b0 already drained (wet)" in error_line(again)
    for words in ("pool undrain board b0 b1", "resource undrain board:b0 b1"):
        assert "write b0,b1" in error_line(running.cli(*words.split(), check=False))

    client.rpc("resource.pool-undrain", {"pool": "board", "items": ["b0", "b1"]})
    epoch = client.rpc("resource.status")["epoch"]
    resumed = client.stream("resource.monitor", {"since": {"epoch": epoch, "seq": last["seq"]}})
    assert resumed.next(PATIENCE_S)["pools"]["board"] == first["board"]
