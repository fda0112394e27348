"""Nodes that take themselves out, on real brokers."""

import json

from fluxres.model import IdSet
from tests.cluster.system import System, await_up
from tests.instance import wait_for
from tests.modules.resource.queries import await_status, configured, reasons, status


def test_a_node_on_which_jobs_fail_at_once_is_drained_and_a_broken_script_drains_none(instance):
    running = instance("--size", 4, "--conf", 'resource.config=[{hosts="n[0-3]", cores="0"}]')
    client = running.client()
    running.cli("submit", "--cc", "1-30", "--wait", "false", check=False)
    assert client.rpc("resource.health")["self_drains"] == {}

    script = '[ "${FLUXRES_URI##*-}" != 2 ] && sleep 0.15'
    running.cli("submit", "--cc", "1-60", "--wait", "sh", "-c", script, check=False)
    assert "in a row failed at once here" in reasons(client)["2"] and len(reasons(client)) == 1
    jobs = json.loads(running.cli("jobs", "-a", "--json").stdout)
    assert sum(job["state"] == "completed" for job in jobs) >= 40
    running.cli("resource", "undrain", "n2")
    await_status(client, up="0-3")


def test_nodes_that_keep_dying_are_drained_up_to_the_cap_and_planned_stops_do_not_count():
    with System(4, "health.max-deaths = 2").boot() as site:
        client = site.client()
        for ranks, how in [([3], 15), ([3], 15), ([1, 2], 9), ([1, 2], 9)]:
            for rank in ranks:
                site.brokers[rank].kill(how)
                wait_for(lambda rank=rank: str(rank) in status(client)["offline"])
            site.start(*ranks)
            await_status(client, online="0-3")
        await_up(client, "0,2-3")
        assert reasons(client) == {"1": "went offline unplanned 2 times within 1h"}
        health = client.rpc("resource.health")
        assert [health[key] for key in ("sick", "capped", "deaths")] == ["1", "2", 4]
        assert health["self_drains"] == {"deaths": 1}


def test_a_fatal_check_drains_past_the_cap(instance, tmp_path):
    (verdict := tmp_path / "verdict").write_text("0")
    check = json.dumps(["sh", "-c", f"echo smoke; exit $(cat {verdict})"])
    keys = "--conf", f"health.command={check}", "--conf", "health.period=0.2s"
    client = instance("--size", 3, *configured("n[0-2]"), *keys).client()
    await_status(client, up="0-2")
    for exit_status, left in [(1, 2), (199, 0)]:
        (draft := tmp_path / "draft").write_text(str(exit_status))
        draft.rename(verdict)
        wait_for(lambda n=left: len(IdSet.parse(status(client)["up"])) == n)
    assert set(reasons(client).values()) == {"smoke"}
