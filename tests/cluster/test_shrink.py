"""`fluxres resource remove` and `reload`."""

import json

import pytest

from tests.cluster.system import await_up, on
from tests.config.files import r_of
from tests.instance import PATIENCE_S, error_line, fluxres, wait_for
from tests.modules.job_manager.work import ended, nodes, submit
from tests.modules.resource.queries import await_status, contexts, order, reasons, status
from tests.processes import is_alive


def hosts_in(client):
    """The hosts that have cores, in order of rank."""
    response = client.stream("resource.discover", {"follow": False}).next(PATIENCE_S)
    return response["resources"]["execution"]["nodelist"][0]


def restart(site):
    site.brokers[0].kill()
    site.start(0)
    return site.client()


def test_a_removed_router_loses_its_jobs_and_its_broker_and_nothing_else(instance, gate):
    running = instance("--size", 3, "--fanout", 1, "--hosts", "n[0-2]", *nodes("n[0-2]", "0"))
    admin, broker = running.client(), running.pid(1)
    first = (discover := admin.stream("resource.discover")).next()
    lost, queued, spared = (submit(admin, gate.script, **on(rank)) for rank in (1, 1, 2))
    gate.await_tasks(2)
    running.cli("resource", "remove", "--force", "n1", "sent", "back", rank=2)
    assert ended(admin, lost) == ("failed", "rank 1 (n1) was removed")
    assert "it can never run" in ended(admin, queued)[1]
    wait_for(lambda: not is_alive(broker))
    gate.open()
    assert ended(admin, spared) == ("completed", "")
    since = {"epoch": first["epoch"], "seq": first["seq"]}
    resumed = admin.stream("resource.discover", {"since": since}).next()
    assert discover.next()["removed"] == resumed["removed"] == "1"
    assert contexts(admin, "remove")[0]["reason"] == "sent back"
    await_status(admin, up="0,2", removed="1")


def test_a_removed_node_stays_out_until_a_reload_has_it(system):
    site = system(3).boot()
    site.cli("resource", "remove", "n1")
    assert site.brokers[1].ended().returncode == 0
    admin = restart(site)
    await_status(admin, up="0,2", removed="1")
    joiners = [site.spawn("join", "--host", "n1", *how) for how in [(), ("--config", site.config)]]
    for node in joiners:
        assert "n1 was removed: to take it back" in error_line(node.ended())
    site.start(1)
    (site.folder / "R").write_text(json.dumps(r_of("0-2", "n[0-2]", core="0")))
    site.cli("resource", "reload", "R")
    await_up(admin, "0-2")


@pytest.mark.parametrize("form", ["R", "jgf"])
def test_a_reload_grows_and_shrinks_the_set_and_outlives_rank_0(system, gate, form):
    site = system(3).boot()
    admin, text = site.client(), json.dumps(r_of("0-2", "n3,n2,n0", core="0-3"))
    if form == "jgf":
        text = fluxres("R", "convert", "--to", "jgf", input=text).stdout
    (site.folder / "new.json").write_text(text)
    lost, spared = (submit(admin, gate.script, **on(rank)) for rank in (1, 2))
    gate.await_tasks(2)
    (discover := admin.stream("resource.discover")).next()
    site.cli("resource", "reload", "--force", "new.json", rank=2)
    news = discover.next(PATIENCE_S)
    assert (news["ranks"], news["removed"]) == ("0,2-3", "1")
    assert ended(admin, lost) == ("failed", "rank 1 (n1) was removed")
    admin = restart(site)
    assert hosts_in(admin) == "n[0,2-3]"
    waiting = submit(admin, cores=4, **on(3))
    site.spawn("join", "--config", site.config, "--host", "n3")
    gate.open()
    assert ended(admin, spared) == ended(admin, waiting) == ("completed", "")
    await_status(admin, up="0,2-3", removed="1")


def test_a_changed_config_overrules_a_reload_but_no_removal_or_drain(system):
    site = system(4)
    site.start(0)
    (site.folder / "R").write_text(json.dumps(r_of("0-2", "n[0,2-3]", core="0")))
    site.cli("resource", "reload", "--shrink", "R")
    site.cli("resource", "remove", "n2")
    order(site.client(), "drain", "n3", "fan")
    swapped = site.config.read_text().replace('"n2"', '"x"').replace('"n3"', '"n2"')
    site.config.write_text(swapped.replace('"x"', '"n3"').replace('"0-1"', '"0-7"'))
    admin = restart(site)
    assert hosts_in(admin) == "n[0-1,3]"
    assert (status(admin)["removed"], reasons(admin)) == ("3", {"2": "fan"})


def test_a_node_that_joined_is_told_when_a_new_config_has_taken_its_rank(system):
    site = system(2)
    site.start(0)
    words = ["join", "--config", site.config, "--host", "extra"]
    node = site.spawn(*words)
    await_up(admin := site.client(), "0,2")
    order(admin, "drain", "extra", "new")
    site.config.write_text(site.config.read_text().replace('"n1"', '"n[1-2]"'))
    site.brokers[0].kill()
    refused = site.launch(0).ended()
    assert refused.returncode == 1 and "the config would renumber extra" in refused.stderr
    site.launch(0, "--renumber").serving()
    admin = site.client()
    assert "'fluxres join' again" in error_line(node.ended())
    site.spawn(*words)
    await_status(admin, online="0,3")
    assert reasons(admin) == {"3": "new"}


def test_a_bad_file_changes_nothing(instance):
    running = instance("--hosts", "n0", *nodes("n[0-1]"))
    strangers = json.dumps(r_of("0", "x", core="0"))
    shouted = json.dumps(r_of("0-1", "n0,N1", core="0"))
    for text, said in [
        ("{", "JSON"),
        (strangers, "use --force to remove them all"),
        (shouted, "n1 and N1 differ only in case"),
    ]:
        result = running.cli("resource", "reload", "-", input=text, check=False)
        assert said in error_line(result)
    assert hosts_in(running.client()) == "n[0-1]"
