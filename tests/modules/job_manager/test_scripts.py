import pytest

from fluxres.model.reasons import public_reason
from tests.instance import wait_for
from tests.modules.job_manager.work import await_all, ended, event_names, nodes, row, submit
from tests.processes import is_alive, numbers

NAMES = ("prolog", "epilog", "housekeeping")


class Site:
    """Each script logs its call, and then runs what a test has put in the file of its name."""

    def __init__(self, start, folder):
        self.folder = folder
        body = "echo $0 ${FLUX_URI##*[!0-9]} $FLUXRES_JOB_ID >>log; . ./$0"
        tables = (
            f"[job-manager.{name}]\ncommand = ['sh', '-c', 'cd {folder}; {body}', '{name}']\n"
            + ("per-rank = true\n" if name != "housekeeping" else "")
            for name in NAMES
        )
        self.config = folder / "site.toml"
        self.config.write_text("".join(tables))
        self.reset()
        flags = "--size", 4, "--fanout", 2, *nodes("n[0-3]", "0"), "--config", self.config
        self.instance = start(*flags)
        self.client = self.instance.client()

    def reset(self):
        for name in (*NAMES, "log", "pids"):
            self.set(name, "")

    def set(self, name, text):
        (self.folder / name).write_text(text)

    def calls(self, id_):
        lines = (line.split() for line in (self.folder / "log").read_text().splitlines())
        return [(name, int(rank)) for name, rank, job in lines if int(job) == id_]

    def drains(self):
        drains = self.client.rpc("resource.status")["drain"]
        return {ranks: drain["reason"] for ranks, drain in drains.items()}

    def await_idle(self):
        await_all(self.client)
        wait_for(lambda: not self.client.rpc("job-manager.stats-get")["housekeeping"]["running"])


@pytest.fixture(scope="module")
def shared(module_instance, tmp_path_factory):
    return Site(module_instance, tmp_path_factory.mktemp("scripts"))


@pytest.fixture
def site(shared):
    yield shared
    shared.reset()
    shared.client.rpc("job-manager.cancel", {"all": True})
    shared.await_idle()
    shared.client.rpc("resource.undrain", {"targets": "0-3", "mode": "overwrite"})


def test_the_three_run_once_on_each_node_and_in_order(site):
    id_ = submit(site.client, nodes=4, slots=4)
    site.await_idle()
    calls = site.calls(id_)
    assert [name for name, _ in calls] == [name for name in NAMES for _ in range(4)]
    assert len(set(calls)) == 12
    names = " ".join(event_names(site.client, id_)[4:-2])
    assert (
        names == "alloc prolog-start prolog-finish start finish epilog-start epilog-finish release"
    )


def test_a_node_that_is_given_back_is_cleaned_then_and_not_again(site):
    script = f"fluxres shrink 1 && cp {site.folder}/log {site.folder}/early"
    id_ = int(site.instance.cli("batch", "-N2", "--output=/dev/null", "--wrap", script).stdout)
    site.await_idle()
    after = [("epilog", 1), ("housekeeping", 1), ("epilog", 0), ("housekeeping", 0)]
    assert site.calls(id_)[2:] == after
    assert (site.folder / "early").read_text().count(f" {id_}\n") == 4


def test_a_slow_prolog_outlasts_a_reload_and_costs_the_job_no_time(site, gate):
    site.set("prolog", f"{gate.script}; sleep 1")
    id_ = submit(site.client, "sleep 600", duration_s=0.5)
    gate.await_tasks()
    site.client.rpc("module.reload", {"name": "jobs"})
    assert row(site.client, id_)["reason"] == "waits for its prolog"
    gate.open()
    assert ended(site.client, id_) == ("timeout", "its time limit of 500ms ran out")
    job = row(site.client, id_)
    assert job["t_end"] - job["t_start"] >= 1.5 and len(gate.pids) == 1


def test_housekeeping_keeps_the_nodes_and_not_the_job(site, gate):
    site.set("housekeeping", gate.script)
    assert ended(site.client, submit(site.client, nodes=4, slots=4))[0] == "completed"
    gate.await_tasks(4)
    site.client.rpc("module.reload", {"name": "jobs"})
    later = submit(site.client)
    wait_for(lambda: row(site.client, later)["reason"].endswith("no core is free"))
    shown = site.instance.cli("resource", "status", "-s", "housekeeping", "-no", "{nodelist}")
    assert shown.stdout.split() == ["n[0-3]"] and len(gate.pids) == 4
    gate.open()
    assert ended(site.client, later)[0] == "completed"


@pytest.mark.parametrize("command", ["run", "alloc"])
def test_a_node_whose_prolog_fails_is_drained_and_the_job_runs_elsewhere(site, command):
    site.set("prolog", "if mkdir first 2>/dev/null; then echo chatter; echo no scratch; exit 3; fi")
    site.instance.cli(command, "-n", 1, "true")
    (site.folder / "first").rmdir()
    [reason] = site.drains().values()
    assert "scratch" not in public_reason("sick", reason)
    assert "prolog of job" in reason and reason.endswith("exited with status 3: no scratch")


def test_a_job_whose_prolog_fails_twice_is_held_and_costs_one_node(site):
    site.set("prolog", "echo no such user; exit 1")
    id_ = submit(site.client, retry=1)
    wait_for(lambda: row(site.client, id_)["reason"].startswith("is held, because its prolog"))
    first, second = (rank for name, rank in site.calls(id_) if name == "prolog")
    assert first != second and list(site.drains()) == [str(first)]
    site.set("prolog", "")
    site.instance.cli("job", "release", id_)
    assert ended(site.client, id_) == ("completed", "")


def test_a_broken_epilog_drains_only_up_to_the_cap(site):
    site.set("epilog", "exit 1")
    assert ended(site.client, submit(site.client, nodes=4, slots=4)) == ("completed", "")
    assert [len(ranks) for ranks in site.drains()] == [1]


def test_canceling_a_job_kills_its_prolog_and_drains_nothing(site):
    site.set("prolog", "sleep 600 & echo $! >>pids; wait")
    id_ = submit(site.client, nodes=4, slots=4)
    wait_for(lambda: len(numbers(site.folder / "pids")) == 4)
    site.client.rpc("job-manager.cancel", {"ids": [id_]})
    assert ended(site.client, id_)[0] == "canceled"
    assert not any(map(is_alive, numbers(site.folder / "pids"))) and not site.drains()
    assert "start" not in event_names(site.client, id_)


def test_a_script_may_clean_up_after_sigterm_and_one_that_stays_drains_its_node(site):
    def cancel_in_prolog(trap):
        site.set("pids", "")
        site.set("prolog", f"trap '{trap}' TERM; sleep 600 & echo $! >>pids; wait")
        id_ = submit(site.client)
        [pid] = wait_for(lambda: numbers(site.folder / "pids"))
        site.client.rpc("job-manager.cancel", {"ids": [id_]})
        assert ended(site.client, id_)[0] == "canceled" and not is_alive(pid)

    cancel_in_prolog("sleep 0.2; touch tidy")
    assert (site.folder / "tidy").exists() and not site.drains()
    before = site.config.read_text()
    site.config.write_text(before.replace("per-rank", "kill-timeout = 0.2\nper-rank"))
    site.instance.cli("config", "reload")
    cancel_in_prolog("")
    site.config.write_text(before)
    site.instance.cli("config", "reload")
    assert next(iter(site.drains().values())).endswith("was canceled then timed out")


def test_housekeeping_that_hangs_times_out_or_is_killed(site):
    site.set("housekeeping", "echo stuck; echo $$ >>pids; sleep 600")
    submit(site.client)
    wait_for(lambda: numbers(site.folder / "pids"))
    site.client.rpc("job-manager.housekeeping-kill", {"signum": 15})
    assert next(iter(wait_for(site.drains).values())).endswith("was killed: stuck")
    site.client.rpc("resource.undrain", {"targets": "0-3", "mode": "overwrite"})
    before = site.config.read_text()
    site.config.write_text(before + "timeout = '1s'")
    site.instance.cli("config", "reload")
    submit(site.client)
    assert "timed out after 1s" in next(iter(wait_for(site.drains).values()))
    site.config.write_text(before)
    site.instance.cli("config", "reload")


def test_clean_nodes_are_freed_without_one_that_is_slow(site, gate):
    before = site.config.read_text()
    site.config.write_text(before + "release-after = '0'")
    site.instance.cli("config", "reload")
    site.set("housekeeping", f"test ${{FLUX_URI##*[!0-9]}} != 3 || {{ {gate.script}; }}")
    first = submit(site.client, nodes=4, slots=4)
    gate.await_tasks()
    for _ in range(2):
        assert ended(site.client, submit(site.client, nodes=3, slots=3))[0] == "completed"
        site.client.rpc("module.reload", {"name": "jobs"})
    running = site.client.rpc("job-manager.stats-get")["housekeeping"]["running"]
    assert running[str(first)]["allocated"] == "3"
    gate.open()
    assert ended(site.client, submit(site.client, nodes=4, slots=4))[0] == "completed"
    site.config.write_text(before)
    site.instance.cli("config", "reload")


def test_without_per_rank_it_runs_on_rank_0_and_a_missing_root_service_is_told(instance, tmp_path):
    (config := tmp_path / "c.toml").write_text(
        f"exec.imp-socket = '{tmp_path}/no'\n[job-manager.prolog]"
    )
    client = instance(*nodes(), "--config", config).client()
    id_ = submit(client)
    wait_for(lambda: row(client, id_)["reason"].startswith("is held"))
    assert "its prolog on rank 0 could not run: " in row(client, id_)["reason"]
    assert not client.rpc("resource.status")["drain"]
