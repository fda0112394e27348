"""`fluxres config reload`."""

import json

import pytest

from fluxres.client import resource_set
from tests.cluster.system import System, await_up
from tests.instance import error_line, wait_for
from tests.modules.job_manager.work import ended, states, submit
from tests.modules.resource.queries import order, reasons, status
from tests.shared import ROOT, needs_flux


def site(hosts, more=""):
    return f'{more}\n[[resource.config]]\nhosts = "{hosts}"\ncores = "0-1"\n'


def reload(running, path, text, *flags, rank=0):
    path.write_text(text)
    return json.loads(running.cli("config", "reload", "--json", *flags, rank=rank).stdout)


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "site.toml").write_text(site("n[1-2]"))
    return path


def test_hosts_excludes_properties_and_pools_change_and_ranks_keep_their_numbers(instance, path):
    flags = "--size", 2, "--config", path, "--statedir", path.parent / "state"
    running = instance(*flags)
    client = running.client()
    order(client, "drain", "n2", "fan")
    text = site("n[0-2]", 'resource.exclude = "n1"\npools.lic.size = 3') + 'properties = ["fast"]'
    changes = {"added": "n0", "changed": "n[1-2]", "excluded": "n1"}
    assert reload(running, path, text, "--dry-run")["hosts"] == changes
    assert str(resource_set(client).hosts) == "n[1-2]"
    assert reload(running, path, text, rank=1)["hosts"] == changes
    assert running.cli("config", "reload").stdout == "no key or host has changed\n"

    for _ in ("as it is", "after the module is loaded again"):
        resources = resource_set(client)
        assert (str(resources.hosts), str(resources.properties["fast"])) == ("n[1-2,0]", "0-2")
        assert (status(client)["exclude"], reasons(client)) == ("0", {"1": "fan"})
        assert client.rpc("resource.summary")["pools"] == {"lic": {"size": 3}}
        client.rpc("module.reload", {"name": "resource"})

    running.stop()
    path.write_text(site("n[1-2]"))  # As at the start, so the stored reload must not win.
    client = instance(*flags).client()
    assert (str(resource_set(client).hosts), reasons(client)) == ("n[1-2]", {"1": "fan"})


def test_a_drain_outlasts_an_exclusion(instance, path):
    running = instance("--simulate", "--config", path)
    order(client := running.client(), "drain", "n2", "bad DIMM")
    reload(running, path, site("n[1-2]", 'resource.exclude = "n2"'))
    reload(running, path, site("n[1-2]"))
    assert (reasons(client), status(client)["up"]) == ({"1": "bad DIMM"}, "0")


def test_a_reload_is_refused_whole(instance, path):
    running = instance("--simulate", "--config", path)
    client = running.client()
    id_ = submit(client, "sleep 1000", slots=4)
    wait_for(lambda: states(client) == ["running"])
    before = client.rpc("resource.summary"), client.rpc("config.get")
    for text, fault in [
        (site("n[1-3]", 'tbon.torpid_min = "1s"'), "only a restart applies tbon.torpid_min"),
        (site("n[1-3]", 'resource.exclude = "n9"'), "site.toml: resource.exclude: no host n9"),
        (site("n[1-3]", "[pools"), "nothing was changed: "),
        (site("n[1,3]", "pools.lic.size = 1"), "would remove n2, and end job 1 on n2"),
    ]:
        path.write_text(text)
        assert fault in error_line(running.cli("config", "reload", check=False))
        assert (client.rpc("resource.summary"), client.rpc("config.get")) == before

    assert reload(running, path, site("n1"), "--force")["hosts"] == {"removed": "n2"}
    assert ended(client, id_) == ("failed", "rank 1 (n2) was removed")
    path.write_text("")
    assert "none of this instance's n1" in error_line(running.cli("config", "reload", check=False))
    client.rpc("resource.remove", {"targets": "n1"})
    assert reload(running, path, site("n[1-3]"))["hosts"] == {"added": "n[2-3]"}
    await_up(client, "1-2")


def test_ranks_that_the_config_never_named_stay(instance, path):
    running = instance("--size", 3, "--config", path)
    known = resource_set(running.client())
    assert reload(running, path, site("n[1-2]") + 'gpus = "0"')["hosts"] == {"changed": "n[1-2]"}
    assert resource_set(running.client()).shape_of(2) == known.shape_of(2)


def test_a_host_at_the_end_of_bootstrap_hosts_can_join():
    with System(3) as system:
        whole = system.config.read_text()
        last = whole[whole.index(', {host = "n2"') : whole.rindex("]")]
        system.config.write_text(whole.replace(last, "").replace("n[0-2]", "n[0-1]"))
        system.start(0, 1)
        for text, fault in [
            (whole.replace('host = "n1"', 'host = "m1"'), "would make m1 rank 1, which is n1"),
            (whole.replace(system.endpoints[0], "tcp://127.0.0.1:9"), "another parent or endpoint"),
        ]:
            system.config.write_text(text)
            assert fault in error_line(system.cli("config", "reload", check=False))
        assert reload(system, system.config, whole)["hosts"] == {"added": "n2"}
        system.start(2)
        await_up(system.client(), "0-2")


def test_with_the_units_flag_only_rank_0_reloads(instance, path):
    running = instance("--size", 2, "--config", path)
    path.write_text(site("n[1-2]", 'resource.exclude = "n2"'))
    assert running.cli("config", "reload", "--follower-noop", rank=1).stdout == ""
    assert status(running.client())["exclude"] == ""
    running.cli("config", "reload", "--follower-noop")
    assert status(running.client())["exclude"] == "1"
    assert "config reload --follower-noop\n" in (ROOT / "rc/fluxres.service").read_text()


@needs_flux
def test_stock_flux_reloads_too(instance, path):
    running = instance("--config", path)
    path.write_text(site("n[1-2]", 'resource.exclude = "n2"'))
    running.flux("config", "reload")
    assert running.flux("config", "get", "resource.exclude").stdout == "n2\n"
    assert status(running.client())["exclude"] == "1"
