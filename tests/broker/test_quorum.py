import re

from tests.broker.gate import gated
from tests.instance import error_line, fluxres, wait_for
from tests.modules.resource.queries import await_status, status

FOUR = ("--size", 4, "--hosts", "n[0-3]")


def test_the_command_does_not_run_without_the_quorum(tmp_path):
    result = fluxres(
        *("start", *FOUR, "--conf", "broker.quorum-timeout=1s", "echo", "ran"),
        env=gated(tmp_path, "3"),
        check=False,
    )
    assert re.match(r"ranks? \S*3 \(n\S*\) did not join within 1s", error_line(result))
    assert result.stdout == ""


def test_ranks_beyond_the_quorum_join_later(instance, tmp_path):
    client = instance(*FOUR, "--quorum", 2, env=gated(tmp_path, "2-3")).client()
    assert {"up": "0-1", "offline": "2-3", "unknown": "2-3"}.items() <= status(client).items()
    (tmp_path / "open").touch()
    await_status(client, up="0-3", unknown="")


def test_the_tree_shows_a_rank_only_once_requests_reach_it(instance, tmp_path):
    """Ranks 2 and 3 have their links, to rank 0 and to rank 1, but have not joined."""
    running = instance(*FOUR, "--fanout", 2, "--quorum", 2, env=gated(tmp_path, "2-3"))
    wait_for(lambda: all((tmp_path / f"waiting-{rank}").exists() for rank in (2, 3)))
    root = running.client()
    assert root.rpc("overlay.status")["children"] == {"0": "1"}
    assert root.rpc("overlay.status", rank=1)["children"] == {}
    (tmp_path / "open").touch()
    wait_for(lambda: root.rpc("overlay.status")["children"] == {"0": "1-2", "1": "3"})
    assert [root.rpc("broker.ping", rank=rank)["route"] for rank in (2, 3)] == ["0!2", "0!1!3"]


def test_losing_the_quorum_later_ends_nothing(instance):
    running = instance(*FOUR)
    for rank in (1, 2, 3):
        running.kill(rank)
    await_status(running.client(), up="0", offline="1-3")
    assert running.stop() == 0
