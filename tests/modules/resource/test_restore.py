"""Removed nodes: how they are listed, how long they stay out, and how they come back."""

import json

import pytest

from fluxres.client import resource_set
from fluxres.model import IdSet
from fluxres.modules.resource import maintenance
from fluxres.modules.resource.drain import Order
from tests.config.files import r_of, write
from tests.instance import error_line
from tests.model.graph.samples import site
from tests.modules.resource.pure import Site
from tests.modules.resource.queries import await_status, configured, order, reasons, status


def listed(running, *flags):
    words = ["resource", "status", "-no", "{statex} {nodelist}", *flags]
    return running.cli(*words).stdout.splitlines()


def test_status_lists_a_removed_node_and_restore_gives_it_back_as_it_was(instance):
    running = instance("--simulate", *configured("n[0-2]"))
    order(client := running.client(), "drain", "n2", "fan")
    before = resource_set(client)
    running.cli("resource", "remove", "n[1-2]")
    assert listed(running) == ["avail n0", "removed n[1-2]"]
    assert listed(running, "-s", "removed", "-i", "n2") == ["removed n2"]
    said = error_line(running.cli("resource", "restore", "n[0-1]", check=False))
    assert said.startswith("n0 was not removed")
    running.cli("resource", "restore", "n[1-2]")
    await_status(client, up="0-1", removed="")
    assert (resource_set(client), reasons(client)) == (before, {"2": "fan"})


def test_a_reload_with_no_graph_keeps_the_racks_and_restore_undoes_its_removal(instance, tmp_path):
    graph = write(tmp_path / "graph.json", site(racks=2).document)
    flags = "--simulate", "--conf", f"resource.jgf={graph}", "--statedir", tmp_path / "state"
    running = instance(*flags)
    cores = resource_set(running.client()).shape_of(3).cores
    text = json.dumps(r_of("0-2", "n[0-2]", core="0"))
    running.cli("resource", "reload", "--shrink", "-", input=text)
    running.stop()
    running = instance(*flags)
    running.cli("resource", "restore", "n3")
    running.stop()
    running = instance(*flags)
    assert resource_set(running.client()).shape_of(3).cores == cores
    running.cli("resource", "drain", "--under", "rack1", "power")
    assert reasons(running.client()) == {"2-3": "power"}


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_removal_outlasts_a_run_that_lacks_the_host(instance, tmp_path, is_restored):
    def start(hosts):
        return instance("--simulate", "--statedir", tmp_path, *configured(hosts))

    with start("n[0-1]") as running:
        running.cli("resource", "remove", "n1")
    with start("n0") as running:
        if is_restored:
            running.cli("resource", "restore", "n1")
    assert status(start("n[0-1]").client())["removed"] == ("" if is_restored else "1")


def test_a_host_that_left_the_config_comes_back_only_by_the_config(instance, tmp_path):
    entry = '[[resource.config]]\nhosts = "{}"\ncores = "0"\n'
    (path := tmp_path / "site.toml").write_text(entry.format("n[0-1]"))
    running = instance("--simulate", "--config", path)
    path.write_text(entry.format("n0"))
    running.cli("config", "reload")
    said = error_line(running.cli("resource", "restore", "n1", check=False))
    assert said.startswith("the config does not have n1")


@pytest.mark.parametrize("how", ["restart", "reload"])
def test_windows_and_pool_sizes_outlast_a_run_that_lacks_their_host_or_pool(
    instance, tmp_path, how
):
    whole = 'pools.lic.size = 9\nresource.config = [{hosts = "n[0-1]", cores = "0"}]'
    path = tmp_path / "site.toml"

    def start(text):
        path.write_text(text)
        return instance("--simulate", "--statedir", tmp_path / "state", "--config", path)

    with start(whole) as running:
        running.cli("pool", "set", "lic", 2)
        for words in [["--start", "+1h", "n[0-1]", "later"], ["--start", "now", "n1", "firmware"]]:
            running.cli("resource", "maintenance", "add", "--duration", "1h", *words)
    running = start('resource.config = [{hosts = "n0", cores = "0"}]')
    if how == "restart":
        running.stop()
        running = start(whole)
    else:
        path.write_text(whole)
        running.cli("config", "reload")
    summary = running.client().rpc("resource.summary")
    assert [window["nodelist"] for window in summary["maintenance"]] == ["n1", "n[0-1]"]
    assert (summary["pools"], reasons(running.client())) == (
        {"lic": {"size": 2}},
        {"1": "firmware"},
    )


def test_a_window_that_began_while_its_host_was_absent_drains_it_at_its_return():
    pure = Site()
    hosts = pure.hosts
    pure.do(maintenance.add, Order(IdSet([5]), 0, "firmware"), 100.0, 200.0)
    pure.restart(hosts[:5])
    pure.wait_until(150.0)
    pure.restart(hosts)
    assert pure.drains() == {("n5", "maintenance"): ("firmware", True)}
    pure.wait_until(250.0)
    assert pure.drains() == {}


def test_racks_that_a_reload_kept_still_follow_the_config(instance, tmp_path):
    text = json.dumps(site(racks=2).document)
    (graph := tmp_path / "graph.json").write_text(text)
    flags = "--simulate", "--conf", f"resource.jgf={graph}", "--statedir", tmp_path / "state"
    running = instance(*flags)
    running.cli("resource", "reload", "-", input=json.dumps(r_of("0-3", "n[0-3]", core="0")))
    graph.write_text(text.replace("rack1", "rack7"))
    running.cli("config", "reload")
    assert "n[2-3]" in running.cli("resource", "drain", "--dry-run", "--under", "rack7").stdout
    running.stop()
    graph.write_text(text.replace("rack1", "rack8"))
    running = instance(*flags)
    assert "n[2-3]" in running.cli("resource", "drain", "--dry-run", "--under", "rack8").stdout
    assert resource_set(running.client()).ncores == 4
