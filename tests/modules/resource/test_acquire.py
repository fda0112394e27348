import errno
import json

import pytest

from fluxres.model import decode_r
from tests.errors import refused
from tests.instance import PATIENCE_S, fluxres
from tests.modules.resource.queries import configured, order, status
from tests.shared import needs_flux

EXCLUDE = ("--conf", "resource.exclude=n0")


@pytest.fixture
def running(instance):
    return instance("--size", 4, *configured("n[0-3]"), *EXCLUDE)


def r_file(tmp_path, hosts, cores):
    (path := tmp_path / "R").write_text(fluxres("R", "encode", "-H", hosts, "-c", cores).stdout)
    return path


def test_every_holder_gets_the_set_less_the_excluded_and_then_each_change(running):
    order(admin := running.client(), "drain", "n3")
    streams = [running.client(rank).stream("resource.acquire") for rank in (0, 2)]
    for stream in streams:
        first = stream.next(PATIENCE_S)
        assert (str(decode_r(first["resources"])), first["up"]) == ("rank[1-3]/core[0-7]", "1-2")
    for verb, targets, change in [
        ("undrain", "n3", {"up": "3"}),
        ("down", "n1", {"down": "1"}),
        ("remove", "n3", {"down": "3", "shrink": "3"}),
        ("remove", "n1", {"down": "1", "shrink": "1"}),
    ]:
        order(admin, verb, targets)
        assert [stream.next(PATIENCE_S) for stream in streams] == [change, change]


@pytest.mark.parametrize(("hosts", "cores"), [("n[0-4]", "0-7"), ("n[0-3]", "0-3")])
def test_a_rank_that_is_added_or_changed_ends_the_stream(running, tmp_path, hosts, cores):
    stream = running.client().stream("resource.acquire")
    stream.next(PATIENCE_S)
    running.cli("resource", "reload", r_file(tmp_path, hosts, cores))
    with refused(errno.ESTALE, "acquire again"):
        stream.next(PATIENCE_S)


def test_the_graph_rides_under_scheduling(instance, tmp_path):
    jgf = fluxres("R", "convert", r_file(tmp_path, "n[0-1]", "0-1")).stdout
    (tmp_path / "graph.json").write_text(jgf)
    running = instance("--simulate", "--conf", f"resource.jgf={tmp_path / 'graph.json'}")
    first = running.client().stream("resource.acquire").next(PATIENCE_S)
    assert first["resources"]["scheduling"] == json.loads(jgf)


def test_after_a_mute_the_stream_only_ends(running):
    client = running.client()
    stream = client.stream("resource.acquire")
    stream.next(PATIENCE_S)
    client.rpc("resource.acquire-mute")
    order(client, "drain", "n1")
    client.rpc("broker.shutdown")
    assert stream.next(PATIENCE_S) is None


def test_a_reload_by_path_is_read_on_rank_0_and_names_a_bad_file(running, tmp_path):
    client = running.client(1)
    client.rpc("resource.reload", {"path": str(r_file(tmp_path, "n[0-2]", "0-1")), "xml": False})
    assert running.cli("resource", "info").stdout == "2 Nodes, 4 Cores, 0 GPUs\n"
    with refused(errno.EINVAL, "nosuch: No such file"):
        client.rpc("resource.reload", {"path": str(tmp_path / "nosuch")})
    with refused(errno.EINVAL, "absolute"):
        client.rpc("resource.reload", {"path": "--force"})
    assert status(client)["removed"] == "3"


@needs_flux
def test_stock_flux_reloads_from_r_and_from_topologies(running, tmp_path):
    running.flux("resource", "reload", r_file(tmp_path, "n[0-3]", "0-2"))
    assert running.flux("resource", "info").stdout == "3 Nodes, 9 Cores, 0 GPUs\n"
    xml = running.cli("resource", "discover", "-f", "xml", "-i", "0").stdout
    for rank in range(3):
        (tmp_path / f"{rank}.xml").write_text(xml)
    running.flux("resource", "reload", "--xml", tmp_path)
    cores = int(
        fluxres("R", "decode", "-c", "core", input=fluxres("R", "encode", "-l").stdout).stdout
    )
    assert running.flux("resource", "info").stdout.startswith(f"2 Nodes, {2 * cores} Cores")
