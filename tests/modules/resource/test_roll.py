"""`resource roll` and `resource reboot`: the decisions in virtual time, and then real brokers."""

import json

import pytest

from fluxres.messages import roll as messages
from fluxres.model import IdSet
from fluxres.model.idset import EMPTY
from fluxres.modules.resource.roll import steps
from tests.cluster.system import System, await_up
from tests.imp.service import RootService, needs_root_service
from tests.instance import error_line, wait_for
from tests.modules.resource.pure import SIZE, Site
from tests.modules.resource.queries import await_status, configured, order, reasons

ALL = IdSet.below(SIZE)


class Rolling(Site):
    def __init__(self, at_once="2", online=ALL):
        super().__init__()
        self.see(online)
        self.do(steps.start, messages.Roll("", messages.Work(["x"]), at_once), ALL, 0)

    def advance(self, busy=EMPTY):
        self.do(lambda draft: steps.advance(draft, busy, skips_offline=True))
        return self.at("draining")

    def at(self, step):
        return str(self.state.roll.at(step))

    def work(self, rank, fault=""):
        self.do(steps.begin, rank, "token")
        self.do(lambda draft: steps.finish(draft, rank, fault, "", is_untouched=False))


def test_idle_nodes_go_first_then_busy_ones_then_rank_0_and_offline_ones_are_skipped():
    site, turns = Rolling("40%", online=ALL - IdSet([5])), []
    while turn := site.advance(busy=IdSet([1, 2])):
        turns.append(turn)
        for rank in IdSet.parse(turn):
            site.work(rank)
    assert (turns, site.at("skipped"), site.drains()) == (["3-4", "1-2", "0"], "5", {})
    assert site.state.roll.is_over


def test_a_failure_stops_the_roll_and_keeps_only_that_node_out_beside_a_colleagues_drain():
    site = Rolling()
    site.order("drain", IdSet([1, 2]), "bad fan")
    site.advance()
    site.work(1, "it broke")
    assert (site.advance(), site.state.roll.mode) == ("", "stopped")
    site.order("undrain", IdSet([1]), only="roll 1 failed: it broke")
    assert site.drains() == {(host, "admin"): ("bad fan", False) for host in ("n1", "n2")}
    site.do(steps.steer, "active", 0, "")
    assert site.advance() == "2-3"


@pytest.mark.parametrize("mode", ["paused", "canceled"])
def test_a_pause_gives_back_the_nodes_that_wait_and_lets_the_others_finish(mode):
    site = Rolling()
    site.advance()
    site.do(steps.begin, 1, "token")
    site.do(steps.steer, mode, 0, "")
    assert (site.advance(), list(site.drains())) == ("", [("n1", "roll")])
    assert not site.state.roll.is_over


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_roll_follows_its_hosts_through_a_restart(is_checkpointed):
    site = Rolling()
    site.advance()
    site.work(2, "it broke")
    site.do(steps.steer, "active", 0, "")
    site.advance()
    site.do(steps.begin, 1, "token")
    if is_checkpointed:
        site.checkpoint()
    site.restart(["new", *site.hosts])
    assert [site.at(step) for step in ("running", "failed", "draining")] == ["2", "3", "4"]
    assert [(one.token, str(ranks)) for one, ranks in site.state.roll.attempts] == [("token", "2")]


def test_an_undrain_leaves_a_rolls_drain_and_an_overrule_takes_the_node_out_of_the_roll():
    site = Rolling()
    site.advance()
    site.order("undrain", IdSet([1]))
    site.order("overrule", IdSet([2]))
    assert (site.advance(), site.at("skipped")) == ("1,3", "2")


@pytest.fixture(scope="module")
def running(module_instance, tmp_path_factory):
    """A node fails its check while the file RANK.sick exists."""
    folder = tmp_path_factory.mktemp("roll")
    check = json.dumps(["sh", "-c", "! test -e ${FLUXRES_URI##*-}.sick"])
    flags = *configured("n[0-2]"), "--conf", f"health.command={check}"
    running = module_instance("--size", 3, *flags, cwd=folder)
    running.folder = folder
    await_status(running.client(), up="0-2")
    return running


def test_a_roll_waits_for_jobs_and_leaves_other_drains(running):
    client, gate, log = running.client(), running.folder / "gate", running.folder / "log"
    script = f"until test -e {gate}; do sleep 0.05; done; echo job >>{log}"
    running.cli("submit", "--requires", "host:n1", "sh", "-c", script)
    wait_for(lambda: client.rpc("job-manager.allocated")["R"]["execution"]["R_lite"])
    order(client, "drain", "n2", "bad fan")
    command = "sh", "-c", f"echo ${{FLUXRES_URI##*-}} >>{log}"
    running.cli("resource", "roll", "--detach", "--reason", "upgrade", "all", "--", *command)
    wait_for(lambda: reasons(client).get("1") == "roll 1: upgrade")
    refusal = running.cli("resource", "roll", "0", "--", "true", check=False)
    assert "roll 1 has 2 nodes to go" in error_line(refusal)
    gate.touch()
    assert running.cli("resource", "roll", "--wait").stdout.endswith("has ended: 3 done\n")
    assert (log.read_text().split(), reasons(client)) == (["2", "job", "1", "0"], {"2": "bad fan"})
    order(client, "undrain", "n2")


@pytest.mark.parametrize(
    ("command", "told", "drained"),
    [
        (["sh", "-c", "echo no disk; exit 3"], "exited with status 3\n    no disk", True),
        (["touch", "1.sick"], "it failed its health check afterwards", True),
        (["/no/such/program"], "No such file", False),
    ],
)
def test_the_first_failure_stops_a_roll(running, command, told, drained):
    result = running.cli("resource", "roll", "1-2", "--", *command, check=False)
    assert result.returncode == 1 and told in result.stdout
    assert "stopped at a failure: 1 failed, 1 to go" in result.stdout
    assert list(reasons(running.client())) == ["1"] * drained
    (running.folder / "1.sick").unlink(missing_ok=True)
    running.cli("resource", "undrain", "--force", "1")
    await_status(running.client(), up="0-2")


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("roll 1 true", "then --, then the command"),
        ("roll 1 --max 0% -- true", "--max '0%'"),
        ("roll --pause 1 -- true", "give it alone"),
        ("roll n9 -- true", "n9"),
        ("reboot 1", "system instance"),
    ],
)
def test_what_cannot_be_rolled_is_refused(running, words, fault):
    assert fault in error_line(running.cli("resource", *words.split(), check=False))


def test_a_roll_outlives_a_restart_of_rank_0_and_runs_nothing_twice():
    with System(3).boot() as site:
        log, gate = site.folder / "log", site.folder / "gate"
        script = f"echo $FLUXRES_URI >>{log}; until test -e {gate}; do sleep 0.05; done"
        display = site.spawn("resource", "roll", "1-2", "--", "sh", "-c", script)
        wait_for(log.exists)
        site.brokers[0].kill()
        site.start(0)
        gate.touch()
        assert display.ended().returncode == 0, display.stdout + display.stderr
        assert log.read_text().split() == [site.uri_of(1), site.uri_of(2)]
        await_up(site.client(), "0-2")


@needs_root_service
def test_a_reboot_runs_roots_program_and_waits_for_the_new_broker():
    config = '[run.reboot]\npath = "{folder}/reboot"\nallowed-users = ["root"]\n'
    other = config.replace("run.reboot", "run.prolog")
    with RootService(other) as root, System(2, f'exec.imp-socket = "{root.socket}"').boot() as site:
        result = site.cli("resource", "reboot", "n1", check=False)
        assert result.returncode == 1 and "reboot" in result.stdout.splitlines()[-2]
        assert reasons(site.client()) == {}

        root.stop()
        root.script("reboot", f"touch {root.folder}/asked")
        with open(root.folder / "imp.toml", "a") as file:
            file.write(config.replace("{folder}", str(root.folder)))
        root.start()
        display = site.spawn("resource", "reboot", "n1", "new", "kernel")
        wait_for((root.folder / "asked").exists)
        site.brokers[1].kill()
        assert (reasons(site.client()), display.returncode) == ({"1": "roll 2: new kernel"}, None)
        site.start(1)
        assert display.ended().returncode == 0, display.stdout + display.stderr
        await_up(site.client(), "0-1")
