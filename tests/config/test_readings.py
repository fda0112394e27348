"""A value with two likely readings is refused, and a key that nothing acts on is named."""

import os
import re

import pytest

from fluxres.config.site import load_site
from fluxres.config.table import load_config
from fluxres.model import InputError
from tests.config.files import entry, r_of, site_of, write
from tests.model.graph.samples import site

TWO_READINGS = {
    entry("n1", cores="48"): ('"0-47"', '"[48]"'),
    entry("n1", gpus=" 4"): ('"0-3"', '"[4]"'),
    entry("n1", gpus="1"): ('"0"', '"[1]"'),
    entry("n1", memory="191000"): ("191000M", "191000B"),
    entry("n1", memory="256"): ("256M", "256G"),
    entry("n1:4\nn2 slots=2 # new"): ('"n1,n2"',),
    'resource.history = "90"': ("90d", "90s"),
    'resource.history = "6m"': ("180d", "6min"),
    'resource.history = "6M"': ("180d", "6min"),
    'resource.history = "2 years"': ("730d",),
    'resource.history = "1:30"': ("1h30m", "1m30s"),
}


@pytest.mark.parametrize(("text", "offers"), TWO_READINGS.items())
def test_a_value_with_two_readings_is_refused(text, offers):
    with pytest.raises(
        InputError, match=r"site\.toml: resource.*" + ".*".join(map(re.escape, offers))
    ):
        site_of(text)


def test_a_value_with_one_reading_is_understood():
    found = site_of(entry("n1", cores="[48]", gpus="0", memory=str(2**38))).merged.given
    assert [(str(shape.cores), str(shape.gpus)) for shape in found.shapes] == [("48", "0")]
    assert found.memory_bytes == 2**38
    for kept in ("0", "inf", "90d", "6min", "1h30m", "90-00:00:00"):
        assert load_config(None, [f"resource.history={kept}"]).get("resource.history") == kept


def test_a_setting_is_text_where_its_key_takes_text():
    settings = ["health.period=01:30:00", "pools.a.provider.env.PORT=7000", "queues.a.parent=1"]
    assert load_config(None, settings).table == {
        "health": {"period": "01:30:00"},
        "pools": {"a": {"provider": {"env": {"PORT": "7000"}}}},
        "queues": {"a": {"parent": "1"}},
    }


@pytest.mark.parametrize(
    "text",
    [
        'resource.path = "./f"',
        'resource.jgf = "f"',
        'resource.scheduling = "f"',
        'bootstrap.curve_cert = "f"',
        'fake-resources = {nnodes = 1, amend-r = "f"}',
        'fake-resources = {nnodes = 1, hwloc-xml-path = "f"}',
        'health.command = ["./f"]',
        'pools.a = {size = 1, provider.plugin = "f"}',
        'pools.a = {size = 1, provider.acquire = ["./f"]}',
    ],
)
def test_a_relative_path_to_two_different_files_is_refused(text):
    write("conf/site.toml", text)
    both = [os.path.abspath(write(name, name)) for name in ("conf/f", "f")]
    with pytest.raises(InputError, match=r"^conf/site\.toml: .*{} for .*{} for".format(*both)):
        load_site("conf")


UNUSED = {
    "[queues.batch]\nrequires = []\ncolor = 1\npolicy.scheduler.a = 1": (
        "Flux's queues.batch.color, queues.batch.policy.scheduler.a"
    ),
    "[queues.a]\n[queues.b]\nparent = 'a'\nrequires = []": "queues.b.requires: the queue has",
    "access.roles.admin.users = ['a']": "Flux's access.roles",
    "resource = {verify = true, noverify = true}": "resource.verify: resource.noverify",
    "resource.memory-tolerance = 0.1": "resource.memory-tolerance: nothing is verified",
    "resource.rediscover = true": "resource.rediscover: ",
    "fake-resources.nnodes = 1\nhealth.command = ['true']": "health: a simulated",
    "sched-fluxion-qmanager.queue-policy = 'easy'": "[sched-fluxion-qmanager] unless",
    "tbon.topo = 'kary:2'\nbootstrap.hosts = [{host = 'a', parent = 'a'}]": "the parent keys",
    "metrics.per-node = true": "metrics.per-node: ",
    "bootstrap.default_port = 8050": "[bootstrap]: it has no hosts",
}


@pytest.mark.parametrize(("text", "named"), UNUSED.items())
def test_a_key_that_nothing_acts_on_is_named(text, named):
    [warning] = site_of(text).warnings
    assert warning.startswith(f"ignoring {named}")


def test_a_second_graph_is_named():
    write("R", r_of("0", "n0", core="0") | {"scheduling": site(1, 1).document})
    write("graph", site(1, 1).document)
    warnings = load_site(None, ["resource.path=R", "resource.jgf=graph"]).warnings
    assert "ignoring the graph in R: graph gives the graph" in warnings


def test_fluxions_tables_are_used_when_the_config_chooses_it():
    text = "sched.name = 'flux:fluxion'\nsched-fluxion-qmanager.queue-policy = 'easy'"
    assert site_of(text).warnings == []
    assert len(site_of(text).warnings_for("backfill")) == 1
    assert site_of(text, "sched.name=fcfs").warnings_for("flux:fluxion") == []
