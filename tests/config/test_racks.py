"""[topology], and the commands that take its groups."""

import json

import pytest

from fluxres.config.site import load_site
from fluxres.model import InputError
from fluxres.model.graph import decode_jgf, draw_tree, ranks_under, write_jgf
from fluxres.model.graph.groups import groups_in
from tests.instance import error_line
from tests.modules.resource.queries import await_status, reasons

NODES = (
    'resource.config = [{hosts = "n[0-7]", cores = "0-1"}, {hosts = "n[3-4]", properties = ["d"]}]'
)
TOPOLOGY = """
[topology]
row.row0 = "rack[0-1]"
rack.rack0 = "n[0-3]"
rack.rack1 = "c2,n[6-7]"
chassis.c2 = "n[4-5]"
switch.leaf0 = "n[0-1]"
switch.across = "n[2-7]"
power.pduA = "rack0"
power.pduB = "rack0,c2"
"""
GROUPS = {"row0": "0-7", "rack0": "0-3", "rack1": "4-7", "c2": "4-5", "leaf0": "0-1"}
GROUPS |= {"across": "2-7", "pduA": "0-3", "pduB": "0-5", "cluster0": "0-7"}


def site_of(tmp_path, text):
    (path := tmp_path / "site.toml").write_text(f"{NODES}\n{text}")
    return load_site(str(path))


def test_groups_nest_by_their_nodes_and_outlast_a_trip_through_jgf(tmp_path):
    site = site_of(tmp_path, TOPOLOGY)
    written = json.loads("".join(write_jgf(site.merged.given, site.graph)))
    paths = {vertex["metadata"]["paths"].get("containment") for vertex in written["graph"]["nodes"]}
    assert {"/cluster0/row0/rack1/c2/n5", "/cluster0/row0/rack0/leaf0/n1"} <= paths
    for graph in (site.graph, decode_jgf(written)[1]):
        assert {group.name: str(group.ranks) for group in groups_in(graph, site.nodes)} == GROUPS
        assert {name: str(ranks_under(graph, site.nodes, name)) for name in GROUPS} == GROUPS
    assert site.warnings == ["n[6-7]: on no power feed, unlike the other hosts"]


def test_a_host_in_no_rack_and_a_rack_with_an_unknown_host_are_named(tmp_path):
    assert site_of(tmp_path, 'topology.rack.r0 = "n[0-6],m7"').warnings == [
        "[topology] names m7, which the instance does not have",
        "n7: in no rack, unlike the other hosts",
    ]


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        ('rack = {a = "n[0-3]", b = "n[3-7]"}', "n3 would lie in both rack a and rack b"),
        ('rack.a = "n[0-3]"\nchassis.c = "n[3-4]"', "n3 would lie in both chassis c and rack a"),
        ('switch = {a = "b", b = "a,n0"}', "would lie in itself"),
        ('rack.a = "n0"\npower.a = "n1"', "a rack is called a too"),
        ('rack."a/b" = "n0"', "cannot name a rack"),
        ('racks.a = "n0"', "did you mean 'rack'"),
    ],
)
def test_a_topology_that_makes_no_sense_is_refused(tmp_path, lines, fault):
    with pytest.raises(InputError, match=fault):
        site_of(tmp_path, f"[topology]\n{lines}")


def test_a_graph_that_reorders_the_configs_hosts_says_so(tmp_path):
    other = load_site(None, ['resource.config=[{hosts="n[4-7],n[0-3]", cores="0-1"}]'])
    (graph := tmp_path / "graph.json").write_text("".join(write_jgf(other.merged.given, None)))
    (warning,) = site_of(tmp_path, f'resource.jgf = "{graph}"').warnings
    assert "numbers the hosts as n[4-7,0-3]" in warning
    with pytest.raises(InputError, match="keep one of the two"):
        site_of(tmp_path, f'resource.jgf = "{graph}"\n{TOPOLOGY}')


@pytest.fixture(scope="module")
def running(module_instance, tmp_path_factory):
    path = tmp_path_factory.mktemp("racks") / "site.toml"
    queues = 'queues.debug.requires = ["d"]\nqueues.all = {}\n'
    path.write_text(f'{NODES}\n{queues}policy.jobspec.defaults.system.queue = "all"\n{TOPOLOGY}')
    running = module_instance("--simulate", "--config", path)
    await_status(running.client(), up="0-7")
    running.cli("resource", "drain", "-q", "debug", "for", "tests")
    running.path = path
    return running


@pytest.mark.parametrize(
    ("words", "wanted", "unwanted"),
    [
        ("list -no {nodelist} -s all", "n[4-7]", "n[0"),
        ("info", "4 Nodes", "8 Nodes"),
        ("R", "n[4-7]", "n[0"),
        ("status", "n[5-7]", "n[0"),
        ("drain -o {nodelist}", "n4", "n[3"),
        ("explain", "n4,", "n3"),
        ("history", "n4 ", "n[3"),
        ("discover", "n[4-7]", "n[0"),
        ("monitor -c 1", "up 5-7 down 4 ", "0-2"),
        ("eventlog", "for tests", "resource-define"),
        ("report --by rack", "rack1", "rack0"),
        ("down --dry-run -q debug", "n4", "n[3"),
        ("remove --dry-run", "n[4-7]", "n[0"),
    ],
)
def test_each_command_takes_a_rack(running, words, wanted, unwanted):
    verb, *flags = words.split()
    output = running.cli("resource", verb, "--under", "rack1", *flags).stdout
    assert wanted in output and unwanted not in output, output


def test_a_queue_names_targets_and_a_host_after_it_is_not_taken_for_a_reason(running):
    assert reasons(running.client()) == {"3-4": "for tests"}
    refusal = running.cli("resource", "drain", "-q", "all", "n1", "bad fan", check=False)
    assert "'n1' would be a reason" in error_line(refusal)


def test_the_racks_of_a_report_add_up_to_the_whole(running):
    report = json.loads(running.cli("resource", "report", "--json", "--by", "rack").stdout)
    lost = [group["node_hours"] for group in report["groups"]]
    assert sum(lost) == pytest.approx(report["node_hours"]["lost"], rel=1e-3) and len(lost) == 2
    mean = sum(group["availability"] for group in report["groups"]) / 2
    assert mean == pytest.approx(report["availability"], rel=1e-3)


@pytest.mark.parametrize(("query", "hosts"), [("Rack1", "n[4-7]"), ("pduB -rack0 d", "n4")])
def test_requires_takes_a_group(running, query, hosts):
    count = 4 if "[" in hosts else 1
    running.cli("submit", "-N", count, "--requires", query, "true")
    refusal = running.cli("submit", "-N", count + 1, "--requires", query, "true", check=False)
    assert "can never run" in error_line(refusal)


def test_a_reload_moves_a_host_to_another_rack_and_a_rack_can_be_restored(running):
    text = running.path.read_text().replace(
        'rack0 = "n[0-3]"', 'rack0 = "n[0-1]"\nrack.new = "n[2-3]"'
    )
    running.path.write_text(text.replace('"rack[0-1]"', '"rack[0-1],new"'))
    running.cli("config", "reload")
    for verb, removed in [("remove", "2-3"), ("restore", "")]:
        running.cli("resource", verb, "--under", "new")
        await_status(running.client(), removed=removed)


def test_a_node_with_two_feeds_counts_once_in_the_tree(tmp_path):
    site = site_of(tmp_path, TOPOLOGY)
    assert "n[0-5]: 6 nodes" in list(draw_tree(site.merged.given, site.graph, {}))[-1]
