"""Batch jobs, and the child instances in which they run."""

import json

import pytest

from fluxres.model.jobid import format_f58
from tests.cli.test_job_commands import cli  # noqa: F401
from tests.instance import error_line, fluxres, run, wait_for
from tests.shared import needs_flux

AWAIT_GO = "until test -e go; do sleep 0.05; done"


@pytest.fixture(scope="module")
def pair(module_instance, tmp_path_factory):
    """Three nodes in one rack, each with two cores and two GPUs."""
    folder = tmp_path_factory.mktemp("site")
    r = fluxres("R", "encode", "-H", "n[0-2]", "-c", "0-1", "-g", "0-1").stdout
    graph = fluxres("R", "convert", "--to", "jgf", input=r).stdout.replace("cluster0", "hall7")
    (folder / "site.jgf").write_text(graph)
    return module_instance("--size", 3, "--conf", f"resource.jgf={folder}/site.jgf")


def batch(cli, script, *flags):  # noqa: F811
    return int(cli("batch", "--output", "out", *flags, input=f"#!/bin/sh\n{script}\n").stdout)


def lines(cli, name="out"):  # noqa: F811
    path = cli.folder / name
    return path.read_text().splitlines() if path.exists() else []


def test_a_batch_job_ends_with_its_script_and_its_jobs(cli):  # noqa: F811
    script = """#flux: -N2 --requires 'not host:n0'
fluxres run -N2 fluxres getattr hostname | sort
fluxres submit --quiet --begin-time +0.5s --output late echo late
fluxres resource discover --format jgf | grep -c hall7 >/dev/null && echo has the graph
echo $1 $FLUXRES_ENCLOSING_ID "<$FLUXRES_JOB_ID$PMI_FD>" $CUDA_VISIBLE_DEVICES
exit 3"""
    (cli.folder / "steps").write_text(f"#!/bin/sh\n{script}\n")
    job_id = int(cli("batch", "--output", "out", "--env", "PYTHONPATH=/no", "steps", "a").stdout)
    (cli.folder / "steps").unlink()
    assert cli("job", "status", job_id, check=False).returncode == 3
    assert lines(cli) == ["n1", "n2", "has the graph", f"a {job_id} <> 0,1"]
    assert lines(cli, "late") == ["late"]
    assert cli("job", "info", job_id, "script").stdout.endswith("exit 3\n")


def test_children_nest_and_can_be_entered(cli):  # noqa: F811
    inner = f"fluxres run --job-name leaf sh -c 'touch began; {AWAIT_GO}'"
    job_id = batch(cli, f'fluxres batch --job-name inner --wrap "{inner}"', "-n2")
    wait_for((cli.folder / "began").exists)
    assert cli("proxy", f"{job_id}/1", "fluxres getattr instance-level").stdout == "2\n"
    assert cli("proxy", job_id, "fluxres getattr jobid").stdout == f"{format_f58(job_id)}\n"
    assert "inner" in cli("top", job_id).stdout
    listing = cli("jobs", "--recursive").stdout
    assert f"\n{job_id}:\n" in listing and "leaf" in listing.partition(f"\n{job_id}/1:\n")[2]
    (row,) = json.loads(cli("jobs", "-R", "--json", "--name", "leaf").stdout)
    assert row["jobs"][0]["jobs"][0]["name"] == "leaf"
    assert "leaf" not in cli("jobs", "-R", "-L", 1).stdout
    assert cli("jobs", "-no", "{instance.stats} {instance.utilization!P}").stdout.split() == [
        *["PD:0", "R:1", "CD:0", "F:0", "50%"]
    ]
    (cli.folder / "go").touch()
    cli("job", "wait", job_id)
    assert "only a job that runs" in error_line(cli("proxy", job_id, "true", check=False))


def test_the_script_gets_each_signal_once_and_its_whole_grace_period(cli):  # noqa: F811
    script = f"""trap 'echo usr1' USR1; trap 'echo term; {AWAIT_GO}; echo saved; exit 9' TERM
echo up; while :; do sleep 0.05; done 2>/dev/null"""
    job_id = batch(cli, script, "--grace", "1m")
    wait_for(lambda: lines(cli) == ["up"])
    cli("job", "kill", "-s", "USR1", job_id)
    wait_for(lambda: "usr1" in lines(cli))
    uri = cli("proxy", job_id, "echo $FLUXRES_URI").stdout.strip()
    cli("cancel", job_id)
    wait_for(lambda: "term" in lines(cli))
    wait_for(lambda: run("fluxres", "jobs", env={"FLUXRES_URI": uri}, check=False).returncode)
    (cli.folder / "go").touch()
    cli("job", "status", job_id, check=False)
    assert lines(cli) == ["up", "usr1", "term", "saved"]


def test_an_array_is_a_job_for_each_index(cli):  # noqa: F811
    script = "#!/bin/sh\n#SBATCH -a 1-3:2 -o a.%a -W\necho $SLURM_ARRAY_TASK_ID $FLUXRES_JOB_CC\n"
    assert len(cli("batch", input=script).stdout.split()) == 2
    assert (lines(cli, "a.1"), lines(cli, "a.3")) == (["1 1"], ["3 3"])


@pytest.mark.parametrize("array", ["1-2", "1-2%1"])
def test_the_jobs_of_an_array_share_its_id(cli, array):  # noqa: F811
    head = f"#!/bin/sh\n#SBATCH -a {array} -o %A.%a -w n1 -n 2 -W\n"
    result = cli("batch", input=f"{head}echo $SLURM_ARRAY_JOB_ID $SLURM_JOB_NODELIST\n")
    first = result.stdout.split()[0]
    assert lines(cli, f"{first}.1") == lines(cli, f"{first}.2") == [f"{first} n1"]
    assert "resources:     1 node, 2 cores" in cli("job", "info", first).stdout


def test_a_partition_that_is_no_queue_is_not_taken_for_quiet(cli):  # noqa: F811
    result = cli("batch", input="#!/bin/sh\n#SBATCH -p compute\n", check=False)
    assert result.stderr.endswith("not a valid queue: there are none, so leave it out\n")


def test_an_allocation_may_stay_in_the_background(cli):  # noqa: F811
    job_id = int(cli("alloc", "--bg", "-n1").stdout)
    assert cli("proxy", job_id, "fluxres run echo in").stdout == "in\n"
    cli("proxy", "--nohup", job_id, "fluxres shutdown")
    cli("job", "wait", job_id)


def test_alloc_gives_its_command_limits_files_and_a_warning(cli):  # noqa: F811
    flags = ["-u", "--rlimit=core=1024", "--add-file=a=text\n", "--broker-opts=-Stbon.fanout=3"]
    script = f"""trap 'touch go' USR2; ulimit -Sc; cat $FLUX_JOB_TMPDIR/a; {AWAIT_GO}"""
    result = cli("alloc", *flags, "-t1m", "--signal=USR2@55s", "bash", "-c", script)
    assert result.stdout == "1\ntext\n"
    assert "add --bg" in error_line(cli("alloc", "-o", "verbose", "true", check=False))
    assert "no broker attribute" in error_line(cli("alloc", "--broker-opts=-Sx=1", check=False))


def test_the_command_of_alloc_sees_only_its_own_job_and_devices(cli):  # noqa: F811
    line = "fluxres alloc {} sh -c 'echo $CUDA_VISIBLE_DEVICES $SLURM_JOB_ID $FLUXRES_JOB_ID'"
    outer = "CUDA_VISIBLE_DEVICES=7 SLURM_JOB_ID=5 FLUXRES_JOB_ID=6"
    assert cli.sh(f"{outer} {line.format('-g1')}; {outer} {line.format('')}").stdout == "0\n-1\n"


@needs_flux
def test_stock_flux_gets_a_fluxres_child_that_ends_with_its_command(cli):  # noqa: F811
    script = "flux submit --quiet sleep 1000; flux run -n2 flux getattr fluxres.version"
    cli.sh(
        f"flux job status $(flux batch -n3 --conf tbon.topo=kary:4 --output=o --wrap '{script}')"
    )
    assert "ends 1 job" in lines(cli, "o")[-1] and len(lines(cli, "o")) == 3
    assert cli.sh("flux alloc -n1 flux resource info").stdout == "1 Nodes, 1 Cores, 0 GPUs\n"
    line = "id=$(flux alloc --bg -n1) && flux proxy $id flux getattr instance-level"
    assert cli.sh(f"export FLUX_URI_RESOLVE_LOCAL=t; {line}").stdout == "1\n"
    refused = cli.sh("flux alloc -n1 --broker-opts=-Sno.such=1 true", check=False)
    assert refused.returncode and "no broker attribute 'no.such'" in refused.stderr


def inside(cli, job_id):  # noqa: F811
    """Types commands into a job's child instance."""
    uri = cli("proxy", job_id, "echo $FLUXRES_URI").stdout.strip()
    return lambda *words, **options: fluxres(*words, env={"FLUXRES_URI": uri}, **options)


def test_a_batch_job_gives_nodes_back_and_asks_for_more(cli):  # noqa: F811
    job_id = batch(cli, AWAIT_GO, "-N3", "-t", "1h")
    cli("job", "wait-event", job_id, "start")
    child, waiting = inside(cli, job_id), cli.submit("-N2", "--output", "o", "true")
    assert "is first" in error_line(child("shrink", "n0", check=False))
    step = child("submit", "--wait-event=start", "--requires=host:n2", "sleep", 999).stdout.strip()
    assert "--force" in error_line(child("shrink", "n[1-2]", check=False))
    child("cancel", step)
    child("job", "status", step, check=False)
    child("shrink", "n[1-2]")
    cli("job", "wait", waiting)
    assert (cli.row(job_id)["nodelist"], cli.row(job_id)["state"]) == ("n0", "running")
    assert child("resource", "info").stdout == "1 Nodes, 2 Cores, 2 GPUs\n"

    assert "can never run" in error_line(child("grow", "-N", 4, check=False))
    assert "gave nothing" in error_line(child("grow", "-N3", "--timeout", 0.2, check=False))
    assert child("grow", "-n1", "-g1", "--requires", "host:n2").stdout == "n2\n"
    assert child("resource", "info").stdout == "2 Nodes, 3 Cores, 3 GPUs\n"
    assert child("run", "-N2", "-n2", "-l", "fluxres", "getattr", "rank").stdout.count("1: 3") == 1
    cli("resource", "drain", "n2", "hot")
    child("run", "-N2", "-n2", "true")  # The drain waits for the job, so its steps must run.
    cli("resource", "undrain", "n2")
    (cli.folder / "go").touch()
    cli("job", "wait", job_id, cli("job", "last").stdout.strip())
    assert lines(cli) == []


def test_more_time_for_a_batch_job_reaches_its_steps(cli):  # noqa: F811
    job_id = batch(cli, "fluxres run sleep 1000", "-t", "1h")
    cli("job", "wait-event", job_id, "start")
    child = inside(cli, job_id)
    wait_for(lambda: "running" in child("jobs").stdout)
    cli("update", job_id, "duration=2h")
    wait_for(lambda: int(child("job", "timeleft", 1).stdout) > 3600)
    assert int(child("job", "timeleft").stdout) > 3600


def test_only_a_job_that_asks_to_outlives_a_node(cli, pair):  # noqa: F811
    """This comes last, since it kills a rank."""
    script = f"{AWAIT_GO}; fluxres run -N2 -n2 echo on"
    lasting = batch(cli, script, "-N3", "-n3", "--keep-going")
    brittle = batch(cli, script, "-N3", "-n3", "--output", "other")
    for job_id in (lasting, brittle):
        cli("job", "wait-event", job_id, "start")
        inside(cli, job_id)("run", "true")
    child = inside(cli, lasting)
    stranded = child("submit", "--urgency=hold", "--requires=host:n2", "true").stdout.strip()
    pair.kill(2)
    assert "(n2) went offline" in cli("job", "wait", brittle, check=False).stderr
    assert "can never run" in child("job", "wait", stranded, check=False).stderr
    wait_for(lambda: child("resource", "list", "-s", "down", "-no", "{nodelist}").stdout == "n2\n")
    (cli.folder / "go").touch()
    cli("job", "wait", lasting)
    assert lines(cli) == ["on", "on"]
