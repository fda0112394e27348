import errno
import json
import signal

import pytest

from fluxres.model import IdSet, decode_r
from fluxres.modules.resource.views.formats import PIECE_BYTES
from tests.broker.gate import gated
from tests.errors import refused
from tests.instance import wait_for
from tests.modules.resource.queries import await_status, configured, events, status
from tests.topology.machines import machine

FORMATS = ["R", "by_rank", "xml"]


def once(client, **request):
    (response,) = client.stream("resource.discover", {"follow": False} | request)
    return response


def ranks_with_xml(client):
    responses = client.stream("resource.discover", {"format": "xml", "follow": False})
    return sorted(ranks for response in responses for ranks in response["resources"])


def head(response):
    return response["ranks"], response["complete"], response["missing"]


@pytest.fixture
def start(instance, topologies):
    """Four ranks, of which rank 2 has six cores, and the others four."""
    folder = topologies(4, 4, 6, 4)
    return lambda *args, **options: instance(
        *("--size", 4, "--fanout", 2, "--hosts", "n[0-3]", "--hwloc-xml", folder, *args), **options
    )


def test_each_format_describes_the_same_ranks_on_every_broker(start):
    running = start()
    r, by_rank, xml = (once(running.client(3), format=name) for name in FORMATS)
    assert head(r) == head(by_rank) == head(xml) == ("0-3", True, "")
    resources = decode_r(r["resources"])
    assert (resources.ncores, str(resources.hosts)) == (18, "n[0-3]")
    common = {"GPU": 0, "NUMANode": 2, "Package": 2, "memory": 2**31}
    assert by_rank["resources"] == {
        "0-1,3": common | {"Core": 4, "PU": 4, "coreids": "0-3"},
        "2": common | {"Core": 6, "PU": 6, "coreids": "0-5"},
    }
    cores = {ranks: text.count('type="Core"') for ranks, text in xml["resources"].items()}
    assert cores == {"0-1,3": 4, "2": 6}
    assert [once(running.client(0), format=name) for name in FORMATS] == [r, by_rank, xml]
    assert "<topology" not in json.dumps(events(running.client()))


def test_ranks_narrows_the_answer_and_bad_keys_are_refused(start):
    client = start().client(1)
    for name in FORMATS:
        assert head(once(client, format=name, ranks="n[2-3]")) == ("2-3", True, "")
    assert list(once(client, format="by_rank", ranks="1")["resources"]) == ["1"]
    with refused(errno.EINVAL, "no rank 9"):
        once(client, ranks="9")
    with refused(errno.EINVAL, "use one of R, by_rank, xml"):
        once(client, format="yaml")


@pytest.mark.parametrize("name", ["R", "xml"])
def test_only_an_eager_reader_hears_anything_while_a_rank_is_slow(start, name):
    running = start()
    running.kill(2, signal.SIGSTOP)
    client = running.client()
    blocking = client.stream("resource.discover", {"format": name, "follow": False})
    waiting = client.stream("resource.status")
    eager = client.stream("resource.discover", {"format": name, "follow": False, "eager": True})
    while (response := eager.next())["missing"] != "2":
        assert not response["complete"]
    for stream in (blocking, waiting):
        with pytest.raises(TimeoutError):
            stream.next(0)
    running.kill(2, signal.SIGCONT)
    assert [head(response) for response in eager] == [("2", True, "")]
    assert [head(response) for response in blocking] == [("0-3", True, "")]
    assert waiting.next()["up"] == "0-3"


def test_a_rank_that_dies_while_it_is_awaited_is_missing(start):
    running = start()
    running.kill(2, signal.SIGSTOP)
    client = running.client()
    stream = client.stream("resource.discover")
    client.attribute("rank")
    running.kill(2)
    assert head(stream.next()) == ("0-1,3", True, "2")


def test_late_ranks_are_followed_and_since_skips_what_was_seen(start, tmp_path):
    client = start("--quorum", 3, env=gated(tmp_path, "2")).client()
    streams = [client.stream("resource.discover", {"format": name}) for name in FORMATS]
    bases = [stream.next() for stream in streams]
    assert [head(base) for base in bases] == [("0-1,3", True, "2")] * 3
    (tmp_path / "open").touch()
    assert [head(stream.next()) for stream in streams] == [("2", True, "")] * 3
    place = {"epoch": bases[0]["epoch"], "seq": bases[0]["seq"]}
    resumed = once(client, since=place)
    assert (resumed["ranks"], resumed["snapshot"]) == ("2", False)
    assert once(client, since=place | {"seq": resumed["seq"]})["ranks"] == ""
    for unknown_place in (place | {"epoch": "other"}, place | {"seq": 10**9}, place | {"seq": 0}):
        response = once(client, since=unknown_place)
        assert (response["ranks"], response["snapshot"]) == ("0-3", True)


def test_xml_probes_configured_ranks_but_changes_nothing(start):
    client = start(*configured("n[0-3]")).client()
    before = once(client)
    assert sorted(once(client, format="xml")["resources"]) == ["0-1,3", "2"]
    assert once(client)["resources"] == before["resources"]
    assert decode_r(before["resources"]).ncores == 32


@pytest.mark.parametrize("module", ["content", "resource"])
def test_xml_is_still_to_be_had_after_its_holder_reloads(start, module):
    client = start().client()
    await_status(client, up="0-3")
    client.rpc("module.reload", {"name": module}, rank=2)
    assert ranks_with_xml(client) == ["0-1,3", "2"]


def test_xml_that_cannot_be_fetched_is_missing_with_a_reason(instance, topologies):
    client = instance("--size", 3, "--fanout", 1, "--hwloc-xml", topologies(4, 4, 6)).client()
    await_status(client, up="0-2")
    client.rpc("module.remove", {"name": "content"}, rank=1)
    assert ranks_with_xml(client) == ["0-1"]
    wait_for(lambda: "content.fetch" in status(client)["probe_errors"].get("2", ""))
    assert status(client)["up"] == "0-2"


def test_xml_is_probed_again_when_its_holder_has_died(instance, topologies):
    running = instance("--size", 3, "--hwloc-xml", topologies(4, 6, 6))
    client = running.client()
    await_status(client, up="0-2")
    holder = next(r for r in (1, 2) if client.rpc("content.stats-get", rank=r)["blobs"])
    running.kill(holder)
    await_status(client, offline=str(holder))
    assert ranks_with_xml(client) == ["0", str(3 - holder)]


def test_a_rank_that_returns_with_other_hardware_is_replaced(instance, topologies):
    folder = topologies(4, 4)
    timing = ("--conf", "tbon.torpid_max=0.5s", "--conf", "tbon.tcp_user_timeout=1s")
    running = instance("--size", 2, "--hwloc-xml", folder, *timing)
    client = running.client()
    stream = client.stream("resource.discover", {"format": "by_rank"})
    stream.next()
    running.kill(1, signal.SIGSTOP)
    wait_for(lambda: status(client)["offline"] == "1")
    (folder / "1.xml").write_text(machine(cpus=([0], [1])))
    running.kill(1, signal.SIGCONT)
    assert {ranks: row["Core"] for ranks, row in stream.next()["resources"].items()} == {"1": 2}


def test_a_large_answer_is_split_by_ranks_and_complete_at_its_last_piece(instance):
    client = instance("--size", 2, *configured("n[0-1999]")).client(1)
    pieces = list(client.stream("resource.discover", {"format": "jgf", "follow": False}))
    assert len(pieces) > 1
    assert [piece["complete"] for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    assert ["epoch" in piece for piece in pieces] == [True] + [False] * (len(pieces) - 1)
    assert max(len(json.dumps(piece)) for piece in pieces) < 2 * PIECE_BYTES
    ranks = [rank for piece in pieces for rank in IdSet.parse(piece["ranks"])]
    assert sorted(ranks) == list(range(2000))
