"""Jobs that real commands started, in an instance and in the instances nested in it."""

import os

import pytest

from fluxres.model.jobid import parse_job_id
from tests.instance import PATIENCE_S, fluxres, wait_for
from tests.modules.job_exec.manager import nodes
from tests.modules.job_exec.test_ending import CHECKPOINTER, DAEMONS, words_in
from tests.modules.job_manager.work import ended
from tests.processes import await_death, numbers

IN_AN_ALLOCATION = ["alloc", "fluxres", "run"]
IN_A_JOB = ["run", "fluxres", "start", "fluxres", "run"]


@pytest.fixture
def flux(instance):
    return instance(*nodes(2))


@pytest.mark.parametrize("command", [["run"], IN_AN_ALLOCATION], ids=lambda c: c[0])
def test_nothing_outlives_a_killed_command(flux, gate, tmp_path, command):
    process = flux.spawn(*command, "sh", "-c", f"cd {tmp_path}; {DAEMONS} {gate.script}")
    pids = gate.await_tasks() + numbers(tmp_path / "daemons")
    process.kill()
    assert ended(flux.client(), 1) == ("canceled", "the command that waited for it is gone")
    await_death(pids)


@pytest.mark.parametrize("command", [IN_AN_ALLOCATION, IN_A_JOB], ids=lambda c: c[0])
def test_a_nested_job_gets_one_sigterm_and_its_grace_period(flux, tmp_path, command):
    (tmp_path / "program").write_text(CHECKPOINTER)
    script = f"cd {tmp_path}; sh program; true"
    process = flux.spawn(*command, "--output", tmp_path / "out", "sh", "-c", script)
    wait_for(lambda: numbers(tmp_path / "ready"))
    flux.cli("cancel", 1)
    process.wait(PATIENCE_S)
    assert words_in(tmp_path / "out") == ["saved", "term"]


@pytest.mark.parametrize("wrapper", [[], ["setsid"]], ids=["same group", "own group"])
def test_the_command_of_an_instance_in_a_job_gets_one_sigterm(flux, tmp_path, wrapper):
    script = f"cd {tmp_path}; exec >out; {CHECKPOINTER}"
    process = flux.spawn("run", "fluxres", "start", *wrapper, "sh", "-c", script)
    wait_for(lambda: numbers(tmp_path / "ready"))
    flux.cli("job", "kill", 1)
    process.wait(PATIENCE_S)
    assert words_in(tmp_path / "out") == ["saved", "term"]


def test_two_instances_in_one_folder_keep_each_others_output(tmp_path):
    for word in ("a", "b"):
        fluxres("start", "fluxres", "submit", "--wait", "echo", word, cwd=tmp_path)
    assert [(tmp_path / f"fluxres-1{n}.out").read_text() for n in ("", ".1")] == ["a\n", "b\n"]


def test_shell_options_and_tags(flux):
    cpu = max(os.sched_getaffinity(0))
    script = "cat /proc/self/oom_score_adj; grep Cpus_allowed_list /proc/self/status"
    options = "-o", "oom.adjust=900", "-o", f"cpu-affinity=map:{1 << cpu:#x}"
    assert flux.cli("run", *options, "sh", "-c", script).stdout.split()[::2] == ["900", str(cpu)]
    assert flux.cli("run", "cat", "/proc/self/oom_score_adj").stdout != "900\n"
    tags = flux.cli("run", "--env=LC_ALL=C", "echo", "{{id}} {{id.words}} {{node.resources}}")
    plain, words, resources = tags.stdout.split()
    assert (plain, parse_job_id(words)) == ("f4", 3)
    assert resources == '{"ncores":1,"cores":"0","gpus":""}'
    for option in ("cpu-affinity=map:99999", "gpu-affinity=map:0"):
        assert "-affinity names" in flux.cli("run", "-o", option, "true", check=False).stderr


def test_a_file_is_emptied_only_when_its_job_starts(flux, tmp_path):
    (out := tmp_path / "out").write_text("old\n")
    flux.cli("submit", "--urgency=0", "--output", out, "echo", "new")
    assert flux.cli("submit", "-N9", "--output", out, "true", check=False).returncode
    assert out.read_text() == "old\n"
    flux.cli("job", "release", 1)
    assert ended(flux.client(), 1) == ("completed", "") and out.read_text() == "new\n"
