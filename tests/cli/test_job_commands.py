"""The job commands, typed into one instance of two nodes."""

import json
import os
import signal

import pytest

from tests.cli.terminal import Terminal, needs_tmux
from tests.instance import error_line, fluxres, run, wait_for
from tests.modules.resource.queries import configured
from tests.shared import needs_flux


@pytest.fixture(scope="module")
def pair(module_instance):
    return module_instance("--size", 2, *configured("n[0-1]"))


class Typist:
    def __init__(self, running, folder):
        self.env, self.folder, self.client = running.env(), folder, running.client()

    def __call__(self, *words, **options):
        return fluxres(*words, env=self.env, cwd=self.folder, **options)

    def sh(self, line, **options):
        return run("bash", "-c", line, env=self.env, cwd=self.folder, **options)

    def submit(self, *words):
        return int(self("submit", *words).stdout)

    def row(self, job_id):
        return self.client.rpc("job-manager.lookup", {"id": job_id})["row"]

    def listed(self, *words):
        return [row["id"] for row in json.loads(self("jobs", "--json", *words).stdout)]


@pytest.fixture
def cli(pair, tmp_path):
    yield (typist := Typist(pair, tmp_path))
    typist.client.rpc("job-manager.cancel", {"all": True})
    typist.client.rpc("job-manager.drain")


def test_run_writes_to_the_streams_that_output_names(cli):
    both = ["sh", "-c", "echo out; echo err >&2"]
    result = cli("run", "--output", "/dev/stderr", *both)
    assert (result.stdout, sorted(result.stderr.split())) == ("", ["err", "out"])
    assert cli("run", "--output", "file", "--error", "/dev/stdout", *both).stdout == "err\n"
    assert (cli.folder / "file").read_text() == "out\n"
    assert cli.sh("fluxres run --output >(tr a-z A-Z) echo piped; wait").stdout == "PIPED\n"


def test_tasks_have_the_submitters_umask_limits_and_locale(cli):
    line = "umask 077; ulimit -Ss 4321; unset LC_ALL LC_CTYPE; LANG=C fluxres run sh -c"
    assert cli.sh(f"{line} 'umask; ulimit -s; echo \"<$LC_CTYPE>\"'").stdout == "0077\n4321\n<>\n"


def test_input_may_go_to_some_tasks_only(cli):
    assert cli("run", "-n2", "-l", "--input", "1", "cat", input="x\n").stdout == "1: x\n"


def test_each_attempt_reads_a_redirected_file_from_its_start(cli):
    script = "cat; test $FLUXRES_JOB_ATTEMPT = 2"
    result = cli.sh(f"echo in >file; fluxres run --retry 1 sh -c '{script}' <file")
    assert result.stdout == "in\nin\n"
    assert "waits to run again: exit status 1" in result.stderr


def test_the_first_failure_is_told_while_others_run_and_stands_in_the_post_mortem(cli, pair):
    script = "test $FLUXRES_TASK_RANK = 0 && exec sleep 1000; ulimit -c 0; kill -SEGV $$"
    running = pair.spawn("run", "-N2", "-t", "1h", "--cwd", cli.folder, "sh", "-c", script)
    failure = "task 1 on n1 was killed by signal 11 (Segmentation fault)"
    assert failure in running.stderr.readline()
    cli("cancel", job_id := cli("job", "last").stdout.strip())
    assert running.wait() == 143
    lines = cli("job", "info", job_id).stdout.splitlines()
    facts = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
    assert facts["first failure"] == failure
    assert (facts["folder"], facts["hosts"]) == (str(cli.folder), "n[0-1]")
    assert facts["command"] == f"sh -c '{script}'"
    assert facts.keys() >= {"started", "ended", "CPU time", "peak memory", "time limit"}


def test_attach_follows_a_file_and_leaves_with_the_jobs_status(cli, pair):
    script = "echo one; until test -e go; do sleep 0.05; done; echo two >&2; exit 4"
    job_id = cli.submit("--output", "out.%j", "--error", "err.{{id}}", "sh", "-c", script)
    attached = pair.spawn("job", "attach", f"{job_id:#x}")
    assert attached.stdout.readline() == "one\n"
    (cli.folder / "go").touch()
    assert (attached.communicate(), attached.returncode) == (("", "two\n"), 4)
    assert (cli.folder / f"err.{job_id}").read_text() == "two\n"
    assert cli("job", "status", job_id, check=False).returncode == 4


def test_tail_raise_memo_and_waitable_jobs(cli):
    job_id = cli.submit("--flags=waitable", "--output=o", "sh", "-c", "seq 5; exec sleep 1000")
    wait_for(lambda: (cli.folder / "o").exists() and "5" in (cli.folder / "o").read_text())
    cli("job", "memo", job_id, "a.b=7")
    assert cli("jobs", "-no", "{user.a.b} {name}", "-w", 4, job_id).stdout == "7 sh\n"
    cli("job", "raise", "-t", "mesh", "-m", "it is wrong", job_id)
    waited = cli("job", "wait", check=False)
    assert (waited.returncode, waited.stdout) == (1, f"{job_id}\n")
    assert "it is wrong" in waited.stderr
    assert cli("job", "wait", check=False).returncode == 2
    assert cli("job", "attach", "--tail", 2, job_id, check=False).stdout == "4\n5\n"


@needs_flux
def test_task_maps_read_as_in_flux(cli, pair):
    job_id = cli.submit("--wait", "-N2", "-n5", "--taskmap", "cyclic", "true")
    flags = "--to=raw --to=pmi --to=hosts --to=multiline --taskids=1 --hostname=3 ''"
    line = f"for flag in {flags}; do $0 job taskmap $flag {job_id}; done"
    ours, theirs = (run("sh", "-c", line, name, env=pair.env()) for name in ("fluxres", "flux"))
    assert ours.stdout == theirs.stdout


def test_hold_release_update_kill_and_requeue(cli):
    script = "trap 'echo got' USR1; echo $FLUXRES_JOB_ATTEMPT; while :; do sleep 0.05; done"
    job_id = cli.submit("--urgency", "hold", "-t", "1h", "--output", "out", "sh", "-c", script)
    assert "use 'fluxres cancel'" in error_line(cli("job", "kill", job_id, check=False))
    cli("update", job_id, "duration=+1h", "name=new")
    cli("job", "release", job_id)
    cli("job", "wait-event", job_id, "start")
    assert "only a job that waits" in error_line(cli("job", "hold", job_id, check=False))
    assert 7000 < int(cli("job", "timeleft", job_id).stdout) <= 7200
    output = cli.folder / "out"
    wait_for(lambda: output.read_text() == "1\n")
    cli("job", "kill", "-s", "usr1", job_id)
    wait_for(lambda: "got" in output.read_text())
    cli("job", "requeue", job_id)
    wait_for(lambda: output.read_text().endswith("2\n"))
    cli("pkill", "--wait", "^new$")
    events = cli("job", "eventlog", "-f", "json", job_id).stdout.splitlines()
    assert [json.loads(line)["name"] for line in events[:1] + events[-1:]] == ["submit", "clean"]
    assert "without the event" in error_line(cli("job", "wait-event", job_id, "x", check=False))


def test_jobs_filters_and_estimates(cli):
    failed = int(cli("submit", "--wait", "--job-name", "fit-a", "false", check=False).stdout)
    busy = cli.submit(
        "-N1", "--requires", "host:n1", "-t", "2h", "--wait-event=start", "sleep", 999
    )
    waits = cli.submit("-N1", "--requires", "host:n1", "--job-name", "fit-b", "true")
    later = cli.submit("--dependency", f"afterok:{waits}", "true")
    assert cli.listed("-a", "--name", "fit-*") == [failed, waits]
    assert cli.listed("-f", "F", "-c", 1) == [failed]
    assert cli.listed("-f", "depend,run") == [busy, later]
    assert cli.listed("-i", "1") == cli.listed("--hosts", "N1") == [busy]
    assert cli.listed("--since", cli.row(busy)["t_submit"]) == [busy, waits, later]
    assert cli.listed("-u", os.getuid() + 1) == []
    assert cli("pgrep", "-a", "^fit").stdout.split() == [str(waits), str(failed)]
    assert "starts in about 2h; waits for" in cli("jobs", waits).stdout
    assert "starts in about 3h; waits" in cli("jobs", cli.submit("--begin-time=+3h", "true")).stdout
    cli("cancel", "--states", "queued", "-m", "not now")
    assert cli.listed() == [busy]
    assert cli.row(waits)["reason"].endswith("not now")


@needs_flux
def test_formats_print_what_stock_flux_prints(cli, pair):
    cli("submit", "--wait", "--cc", "0-1", "sh", "-c", "exit {cc}", check=False)
    cli("submit", "--begin-time", "+1d", "-t", "5", "true")
    own = "{id.words} {id.emoji} {id.dothex} {state_single} {returncode:>4h} {ranks} {cwd} "
    own += "{exception.type} {waitstatus} {success} {t_run!d} {sched.x}|{result_abbrev:h}"
    for words in (
        ["-o", "long"],
        ["-o", "deps"],
        ["-o", "endreason"],
        ["-o", own],
        ["--stats-only"],
    ):
        theirs = run("flux", "jobs", "-a", *words, env=pair.env() | {"LC_ALL": "C.UTF-8"})
        assert cli("jobs", "-a", *words).stdout == theirs.stdout


def test_a_sweep_names_its_failures_and_reruns_only_those(cli):
    (cli.folder / "a b").touch()
    words = ["bulksubmit", "--wait", "--progress", "--output", "log.{cc}", "ls", "{}"]
    result = cli(*words, input="\ufeffa b\r\n\r\n{cc} $(x)\r\n", check=False)
    first, second = map(int, result.stdout.split())
    assert f"job {second} ({{cc}} $(x)) failed" in result.stderr
    assert "2/2" in result.stderr
    assert f"fluxres job rerun {first}-{second}\n" in result.stderr
    (cli.folder / "{cc} $(x)").touch()
    assert cli("job", "rerun", "--wait", f"{first}-{second}").stdout == f"{second + 1}\n"
    assert (cli.folder / "log.2").read_text() == "{cc} $(x)\n"


def test_a_job_that_timed_out_can_run_again_with_more_time(cli):
    old = cli("submit", "--wait", "-t", "0.01s", "sleep", 0.3, check=False).stdout.strip()
    assert "--time-limit" in error_line(cli("job", "rerun", "-t", "soon", old, check=False))
    new = cli("job", "rerun", "--wait", "-t", "5m", old).stdout.strip()
    assert cli("jobs", "-no", "{duration}", new).stdout == "300.0\n"


def test_tags_may_stand_in_any_flag(cli):
    words = ["--quiet", "--watch", "-n", "{0}", "echo", "{seq:02d}", "{1./%}", "{2}", "{0.twice}"]
    lists = [":::", "1", "2", ":::", "d/x.c", ":::+", "p", "q"]
    result = cli("bulksubmit", "--define", "twice=x * 2", *words, *lists)
    assert sorted(result.stdout.splitlines()) == ["00 x p 11", "01 x q 22", "01 x q 22"]
    result = cli("submit", "--quiet", "--watch", "--cc=7-8%1", "--env=A={cc}", "printenv", "A")
    assert sorted(result.stdout.split()) == ["7", "8"]
    assert not list(cli.folder.iterdir())


def test_the_queue_can_be_stopped_and_disabled(cli):
    assert "Scheduling is stopped: repair" in cli("queue", "stop", "-m", "repair").stdout
    job_id = cli.submit("true")
    cli("queue", "disable", "-m", "upgrade")
    assert "upgrade" in error_line(cli("submit", "true", check=False))
    assert cli("queue", "idle").stdout == "1 pending jobs\n"
    assert "did not empty" in error_line(cli("queue", "drain", "-t", "0.1", check=False))
    cli("queue", "enable")
    cli("queue", "start")
    cli("queue", "drain")
    assert cli.row(job_id)["state"] == "completed"
    assert "--quiet" in error_line(cli("submit", "-q", "gpu", "sleep", 200, check=False))


@needs_tmux
def test_a_task_may_have_the_terminal(cli):
    with Terminal(cli.folder, cli.env) as terminal:
        terminal.type("fluxres run --pty sh; echo status $?; stty -a | grep -c -e -icanon")
        terminal.type("stty size; sleep 1000")
        terminal.shows("24 80")
        terminal.type("", "C-c")
        terminal.tmux("resize-window", "-x", 70)
        terminal.type("until stty size | grep ' 70'; do :; done; exit 5")
        terminal.shows("24 70", "status 5\n0")


@pytest.mark.parametrize("starter", ["start", "alloc"])
def test_a_users_signal_reaches_the_command_of_an_instance(pair, starter):
    script = "trap 'exit 7' USR1; echo ready; while :; do sleep 0.05; done"
    started = pair.spawn(starter, "sh", "-c", script)
    assert started.stdout.readline() == "ready\n"
    started.send_signal(signal.SIGUSR1)
    assert started.wait() == 7


def test_an_instance_says_how_many_jobs_it_ends(cli):
    result = cli("alloc", "fluxres", "submit", "--cc", "1-3", "sleep", "1000")
    assert "ends 3 jobs" in result.stderr
    assert "fluxres queue drain" in result.stderr


def test_undrain_all_lifts_every_drain(cli):
    cli("resource", "drain", "n1", "bad fan")
    cli("resource", "undrain", "all", "fan", "replaced")
    assert not cli.client.rpc("resource.status")["drain"]
    assert "no node is drained" in cli("resource", "undrain", "ALL").stderr


def test_killall_and_raiseall_only_count_until_forced(cli):
    running, held = cli.submit("sleep", "60"), cli.submit("--urgency", "hold", "true")
    cli("job", "wait-event", running, "start")
    assert "matched 2 jobs" in cli("job", "raiseall", "-s0", "slip").stderr
    cli("job", "raiseall", "-f", "-s0", "-S", "pending", "slip", "bad", "mesh")
    assert "matched 1 job," in cli("job", "killall", "-u", "all").stderr
    cli("job", "killall", "-f", "-s", "KILL")
    assert cli("job", "status", running, check=False).returncode == 137
    assert "bad mesh" in cli.row(held)["reason"]


def test_jobs_are_painted_by_their_result(cli):
    job_id = cli.submit("--wait", "true")
    assert cli("jobs", "--color=always", "-no", "{id}", job_id).stdout.startswith("\033[32m")
    assert cli("jobs", "--color=always", "-nw", "3", job_id).stdout == "\033[32m  +\033[0m\n"
    assert "\033" not in cli("jobs", job_id).stdout


@pytest.mark.parametrize("program", ["fluxres", pytest.param("flux", marks=needs_flux)])
def test_purge_forgets_ended_jobs(cli, program):
    def purge(words, **options):
        return cli.sh(f"{program} job purge {words}", **options)

    purge("-f --num-limit=0")
    first, *others = map(int, cli("submit", "--wait", "--cc=1-4", "true").stdout.split())
    held = cli.submit("--urgency", "hold", "true")
    assert "only an ended job" in purge(f"-f {held}", check=False).stderr
    assert purge("--age-limit=0s").stdout == "use --force to purge 4 of 4 inactive jobs\n"
    assert purge("-f").stdout == "purged 0 inactive jobs, 4 remaining\n"
    assert purge(f"-f {first}").stdout == "purged 1 inactive jobs, 3 remaining\n"
    assert purge("-f --num-limit=1 --batch=1").stdout == "purged 2 inactive jobs, 1 remaining\n"
    assert cli.listed("-a") in ([one, held] for one in others)
