"""Stock Flux's job commands and Python bindings, against one instance."""

import json
import textwrap

import pytest

from tests.instance import run
from tests.shared import needs_flux

pytestmark = needs_flux


@pytest.fixture(scope="module")
def site(module_instance):
    return module_instance("--size", 2)


def python(site, script):
    prelude = "import flux, flux.job\nh, of = flux.Flux(), flux.job.JobspecV1.from_command\n"
    return run("flux", "python", "-c", prelude + textwrap.dedent(script), env=site.env(1)).stdout


def test_run_passes_input_output_and_status(site):
    script = "cat; printf '\\377\\0' | wc -c >&2; exit 3"
    result = site.flux("run", "-N2", "-l", "sh", "-c", script, input="a\nb\n", check=False)
    assert sorted(result.stdout.splitlines()) == ["0: a", "0: b", "1: a", "1: b"]
    assert result.returncode == 3 and "1: 2" in result.stderr
    assert site.flux("run", "-n2", "-l", "--input=1", "cat", input="a\n").stdout == "1: a\n"


def test_both_sets_of_commands_see_one_job(site):
    job = site.flux("submit", "--cc=7", "--job-name=mine", "sh", "-c", "echo $FLUX_JOB_CC").stdout
    job = job.strip()
    assert site.flux("job", "attach", job, rank=1).stdout == "7\n"
    assert site.flux("job", "attach", "--tail=1", job).stdout == "7\n"
    assert site.cli("job", "attach", job).stdout == "7\n"
    assert site.flux("job", "last").stdout.strip() == job
    listed = site.flux("jobs", "-a", "--name=mine", "-no", "{id.f58} {status} {returncode}")
    assert listed.stdout == f"{job} COMPLETED 0\n"
    original = json.loads(site.flux("job", "info", "--original", job, "jobspec").stdout)
    assert original["attributes"]["system"]["environment"]["FLUX_JOB_CC"] == "7"


def test_a_queued_job_is_changed_and_canceled(site):
    job = site.flux("submit", "--urgency=hold", "true").stdout.strip()
    site.flux("update", job, "duration=5m")
    site.flux("job", "memo", job, "note=hello")
    site.flux("job", "raise", "--severity=2", "--type=odd", job)
    fields = "{state} {duration} {user.note} {exception.type}"
    assert site.flux("jobs", "-no", fields, job).stdout == "SCHED 300.0 hello odd\n"
    assert "not running" in site.flux("job", "kill", job, check=False).stderr
    assert "Canceled 1 job" in site.flux("cancel", "--all").stderr
    assert "inactive" in site.flux("cancel", job, check=False).stderr


def test_a_job_that_cannot_fit_fails_in_its_turn(site):
    result = site.flux("run", "-N3", "true", check=False)
    assert result.returncode == 1 and "type=alloc" in result.stderr


def test_an_option_that_we_lack_is_refused_by_name(site):
    assert "options.userrc" in site.flux("submit", "-ouserrc=a.lua", "true", check=False).stderr


def test_the_bindings_wait_watch_and_follow_the_journal(site):
    script = """
        journal = flux.job.JournalConsumer(flux.Flux(), include_sentinel=True).start()
        while not journal.poll(60).is_empty():
            pass
        specs = [of(["/bin/sh", "-c", script]) for script in ("echo a", "exit 4")]
        ids = [flux.job.submit(h, spec, waitable=True) for spec in specs]
        print(sorted((ids.index(w.jobid), w.success) for w in (flux.job.wait(h) for _ in ids)))
        try:
            flux.job.wait(h)
        except ChildProcessError:
            print(flux.job.result(h, ids[1]).returncode, flux.job.job_output(h, ids[0]).stdout[0])
        first = journal.poll(60)
        print(first.name, first.jobspec["tasks"][0]["command"][2])
        with flux.job.FluxExecutor() as executor:
            print(executor.submit(of(["/bin/false"])).result())
    """
    assert python(site, script) == "[(0, True), (1, False)]\n4 a\nsubmit echo a\n1\n"
