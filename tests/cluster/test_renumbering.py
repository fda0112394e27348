"""Rank 0 of a system instance restarts with other hosts, while the other brokers run on."""

import re

from tests.cluster.system import await_up, on
from tests.instance import error_line
from tests.modules.job_manager.work import ended, submit
from tests.modules.resource.queries import await_status, order, reasons, status


def without(text, host, rest):
    """The config of a `System`, less one host."""
    text = re.sub(rf', {{host = "{host}"[^}}]*}}', "", text)
    return re.sub(r'hosts = "n\[[-0-9]*\]"', f'hosts = "{rest}"', text)


def test_it_refuses_to_take_ranks_from_running_brokers(system, gate):
    site = system(3).boot()
    job, whole = submit(site.client(), gate.script, **on(2)), site.config.read_text()
    gate.await_tasks()
    site.brokers[0].kill()
    for text, said in [
        (without(whole, "n1", "n[0,2]"), "the config would drop n1 and renumber n2, where"),
        (without(whole, "n2", "n[0-1]"), "the config would drop n2, where"),
    ]:
        site.config.write_text(text)
        assert said in error_line(site.launch(0).ended())
    site.config.write_text(whole)
    site.start(0)
    await_up(admin := site.client(), "0-2")
    gate.open()
    assert ended(admin, job) == ("completed", "")


def test_after_a_shutdown_hosts_are_numbered_anew(system):
    site = system(3).boot()
    order(site.client(), "drain", "n2", "fan")
    site.cli("shutdown")
    site.brokers[0].ended()
    site.config.write_text(without(site.config.read_text(), "n1", "n[0,2]"))
    site.start(0)
    assert reasons(site.client()) == {"1": "fan"}


def test_a_node_that_joined_keeps_its_rank_when_a_host_before_it_is_dropped(system, gate):
    site = system(2, 'resource.exclude = "n0"')
    site.start(0)
    site.spawn("join", "--config", site.config, "--host", "n9")
    await_up(admin := site.client(), "2")
    job = submit(admin, gate.script)
    gate.await_tasks()
    site.config.write_text(without(site.config.read_text(), "n1", "n0"))
    site.cli("config", "reload")
    for _ in range(2):
        site.brokers[0].kill()
        site.start(0)
        await_status(admin := site.client(), up="2", removed="1", exclude="0")
        site.cli("module", "reload", "resource")
        await_status(admin, up="2", removed="1", exclude="0")
    gate.open()
    assert ended(admin, job) == ("completed", "")


def test_a_host_that_a_config_reload_added_and_dropped_does_not_come_back(system):
    site = system(2)
    whole = site.config.read_text()
    site.config.write_text(less := without(whole, "n1", "n0"))
    site.start(0)
    for text in (whole, less):
        site.config.write_text(text)
        site.cli("config", "reload")
    site.brokers[0].kill()
    site.start(0)
    assert site.client().attribute("hostlist") == "n0" and status(site.client())["offline"] == ""
