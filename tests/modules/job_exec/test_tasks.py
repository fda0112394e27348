"""What a task is started with."""

import os
import resource

import pytest

from fluxres.messages.exec import Cpus, Raised, Started, TaskFailed
from fluxres.model.idset import IdSet
from fluxres.model.shell_options import PerResource, Pty
from tests.modules.job_exec.manager import MB, Manager, nodes


def test_tasks_know_their_place_in_the_job(jobs, shared):
    names = "TASK_RANK TASK_LOCAL_ID JOB_SIZE JOB_NNODES JOB_CC URI".split()  # noqa: SIM905
    for prefix in ("FLUXRES", "FLUX"):
        script = "echo " + " ".join(f"${prefix}_{name}" for name in names)
        assert sorted(jobs.run(script, ranks="2,4", each=2, start={"cc": 7})) == [
            f"{task} {task % 2} 4 2 7 {shared.uri_of(rank)}"
            for task, rank in enumerate([2, 2, 4, 4])
        ]


def test_a_task_has_the_submitters_environment_less_the_submitters_own_job(jobs):
    theirs = "SLURM_PROCID SLURMD_NODENAME PMI_FD PMIX_RANK OMPI_COMM_WORLD_RANK FLUX_JOB_CC"
    masks = "CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ZE_AFFINITY_MASK"
    kept = {"LANG": "C", "ODD": "\udcff", "SLURM_CONF": "/s", "OMPI_MCA_btl": "tcp"}
    environment = dict.fromkeys(f"{theirs} {masks}".split(), "77") | kept
    lines = jobs.run(["env"], environment=environment, start={"variables": {"LEASE": "a"}})
    seen = dict(line.split("=", 1) for line in lines)
    assert kept.items() | {("LEASE", "a")} <= seen.items()
    assert "LC_CTYPE" not in seen
    assert [name for name in seen if seen[name] == "77" and "JOB_ID" not in name] == []


def test_umask_and_limits_are_the_jobs_own_and_do_not_reach_the_next(jobs, tmp_path):
    script = "umask; ulimit -s; ulimit -n; ulimit -v; ulimit -t"
    usual = jobs.run(script)
    rlimits = {"stack": 4 * MB, "nofile": 77}
    assert jobs.run(script, umask=0o077, options={"rlimits": rlimits})[:3] == ["0077", "4096", "77"]
    rlimits = {"as": 64 * MB, "cpu": 9, "nofile": 12}
    assert jobs.run(script, options={"rlimits": rlimits})[2:] == ["12", "65536", "9"]
    assert jobs.run(script) == usual
    jobs.run("true", umask=0o077, output="private")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_a_task_inherits_no_descriptor_and_no_signal_setting(jobs):
    assert jobs.run(["ls", "/proc/self/fd"]) == ["0", "1", "2", "3"]
    masks = jobs.run(["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"])
    assert [int(line.split()[1], 16) % 2**31 for line in masks] == [0, 0]


def test_tags_in_a_command_are_replaced_and_odd_bytes_pass(jobs):
    command = ["echo", "{cc} {} {{task.id}} {{node.name}} {{name}} %j \udcfe"]
    start = {"cc": 3, "item": "a {cc}", "name": "x"}
    assert sorted(jobs.run(command, ranks="1-2", start=start)) == [
        f"3 a {{cc}} {task} n{task + 1} x %j \udcfe" for task in range(2)
    ]
    assert jobs.run("echo $V", options={"env_expand": {"V": "{{size}}"}}) == ["1"]


def cpus_in(line):
    return set(IdSet.parse(line.split()[-1]))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
def test_tasks_are_bound_to_their_cores(jobs):
    first, second, *_ = [*map(set, jobs.client.call(Cpus()).cpus), os.sched_getaffinity(0)]

    def bound(**details):
        script = "grep Cpus_allowed_list /proc/self/status"
        return list(map(cpus_in, sorted(jobs.run(script, label_io=True, ranks="3", **details))))

    assert bound(each=2) == [first, second]
    assert bound(each=2, options={"cpu_affinity": "on"}) == [first | second] * 2
    assert bound(options={"cpu_affinity": "off"}) == [os.sched_getaffinity(0)]
    assert bound(each=2, start={"brokers": True}) == [os.sched_getaffinity(0)]


@pytest.mark.parametrize(
    ("affinity", "seen"), [("per-task", ["1", "3"]), ("on", ["1,3"] * 2), ("off", ["unset"] * 2)]
)
def test_tasks_see_their_gpus(jobs, affinity, seen):
    script = "echo ${CUDA_VISIBLE_DEVICES-unset}"
    assert sorted(jobs.run(script, each=2, gpus="1,3", options={"gpu_affinity": affinity})) == seen


def test_tasks_can_be_counted_for_each_core(jobs):
    options = {"per_resource": PerResource("core", 2)}
    lines = jobs.run("echo $FLUX_JOB_SIZE $FLUXRES_TASK_CORES", each=2, options=options)
    assert sorted(lines) == ["4 0", "4 0", "4 1", "4 1"]
    key = jobs.start(options={"per_resource": PerResource("node", 2**24)})
    assert "one machine runs up to 16384" in jobs.outcome(key)[2]


def test_a_task_can_have_a_terminal(jobs):
    script = "if tty -s; then stty size </dev/tty; cat; else echo none; fi"
    options = {"pty": Pty(IdSet([1]))}
    assert sorted(jobs.run(script, each=2, pty_size=(9, 33), options=options)) == ["9 33", "none"]


@pytest.mark.parametrize(
    ("details", "status", "words"),
    [
        ({"script": ["absent"]}, 127, "cannot run 'absent': No such file"),
        ({"script": ["/etc/passwd"]}, 126, "cannot run '/etc/passwd': Permission denied"),
        ({"script": ["absent"], "options": {"pty": Pty()}}, 127, "cannot run 'absent'"),
        ({"cwd": "/absent"}, 126, "cannot enter /absent"),
        ({"options": {"stdin": "/absent"}}, 126, "cannot read /absent"),
        ({"options": {"stdin": "/"}}, 126, "cannot read /: Is a directory"),
        ({"ranks": "1-2", "options": {"stdin": "/proc/{{task.id}}/stat"}}, 126, "/proc/0/stat"),
    ],
)
def test_a_job_that_cannot_start_says_why_in_its_file(jobs, tmp_path, details, status, words):
    key = jobs.start(**details, output=str(tmp_path / "out"))
    jobs.wait(key)
    raised = jobs.find(key, Raised)
    assert (raised.type, raised.wait_status, jobs.find(key, Started)) == ("exec", status << 8, None)
    assert words in raised.note and words in (tmp_path / "out").read_text()


def test_a_later_node_that_cannot_start_ends_the_job(jobs, tmp_path):
    (tmp_path / "in.0").touch()
    key = jobs.start("sleep 1000", ranks="2-3", output="out", options={"stdin": "in.%t"})
    assert jobs.outcome(key)[:2] == (143, "exec")
    assert f"cannot read {tmp_path}/in.1" in (tmp_path / "out").read_text()


def test_the_status_is_the_highest_and_the_first_failure_is_named(jobs, gate):
    script = f"[ $FLUX_TASK_RANK = 2 ] && kill -SEGV $$; {gate.script}; exit 3"
    key = jobs.start(script, ranks="1,3-4", options={"rlimits": {"core": 0}})
    failed = jobs.wait(key, TaskFailed)
    assert (failed.task, failed.rank, failed.host, failed.wait_status) == (2, 4, "n4", 11)
    gate.open()
    assert (jobs.outcome(key), jobs.wait(key).wait_status) == ((139, "", ""), 3 << 8)


def test_peak_memory_and_cpu_time_are_counted(jobs):
    key = jobs.start("dd if=/dev/zero of=/dev/null bs=50M count=2 2>/dev/null", each=2)
    assert 100 * MB < jobs.wait(key).peak_memory_bytes < 150 * MB
    assert jobs.wait(key).cpu_s > 0
    assert jobs.wait(jobs.start("true", each=4)).peak_memory_bytes == 0


def test_a_job_fails_with_the_reason_if_its_shell_cannot_hold_its_pipes(instance, tmp_path):
    flux = instance(*nodes())
    resource.prlimit(flux.pid(0), resource.RLIMIT_NOFILE, (64, 64))
    jobs = Manager(flux, tmp_path)
    assert (
        "too many open files: raise 'ulimit -Hn'"
        in jobs.outcome(jobs.start("sleep 1000", each=64))[2]
    )
    assert jobs.run("echo next") == ["next"]


def test_under_simulate_every_task_runs_on_rank_0(instance, tmp_path):
    jobs = Manager(instance("--simulate", *nodes(50)[2:]), tmp_path)
    lines = jobs.run(["echo", "{{task.id}} {{node.name}}"], ranks="10-29")
    assert sorted(lines) == sorted(f"{task} n{task + 10}" for task in range(20))
