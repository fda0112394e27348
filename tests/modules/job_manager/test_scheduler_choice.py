"""Which scheduler runs: that of `sched use`, of the config's sched.name, or of --sched."""

import pytest

from tests.instance import error_line, wait_for
from tests.modules.job_manager.work import ended, nodes, scheduler, submit


@pytest.fixture
def start(instance, tmp_path):
    def start(name, *flags):
        (tmp_path / "site.toml").write_text(f'sched.name = "{name}"' if name else "")
        where = "--config", tmp_path / "site.toml", "--statedir", tmp_path / "state"
        return instance(*where, *nodes(), *flags)

    return start


def name_in(running):
    return scheduler(running.client())["name"]


def test_sched_use_holds_until_the_key_changes_and_the_flag_wins_for_one_run(start):
    with start("") as running:
        running.cli("sched", "use", "fcfs")
    with start("") as running:
        client = running.client()
        assert ended(client, submit(client)) == ("completed", "")
        assert name_in(running) == "fcfs"
    for key, flags, name in [
        ("", ("--sched", "none"), "none"),
        ("", (), "fcfs"),
        ("topo", (), "topo"),
        ("", (), ""),
    ]:
        with start(key, *flags) as running:
            assert name_in(running) == name


def test_the_latest_choice_of_a_run_survives_a_reload_of_the_module(start, tmp_path):
    running, path = start("", "--sched", "none"), tmp_path / "site.toml"
    running.cli("sched", "use", "fcfs")
    running.cli("module", "reload", "jobs")
    assert name_in(running) == "fcfs"
    path.write_text('sched.name = "nosuch"\nresource.exclude = "n0"')
    assert "nosuch" in error_line(running.cli("config", "reload", check=False))
    assert "exclude" not in running.client().rpc("config.get")["resource"]
    path.write_text('sched.name = "topo"')
    running.cli("config", "reload")
    wait_for(lambda: name_in(running) == "topo")
    running.cli("module", "reload", "jobs")
    assert name_in(running) == "topo"


def test_a_stored_plugin_that_is_gone_is_not_replaced_in_silence(start, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text("from fluxres.sched.fcfs import Fcfs\nclass Mine(Fcfs): pass\n")
    with start("") as running:
        running.cli("sched", "use", plugin)
    plugin.unlink()
    running = start("")
    wait_for(lambda: scheduler(running.client())["state"] == "failed")
    assert "mine.py" in error_line(running.cli("submit", "true", check=False))
