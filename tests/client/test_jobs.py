"""Jobs and the Executor, from Python."""

import concurrent.futures
import os
import sys

import pytest

from fluxres.client import Executor, Job, JobError, submit
from fluxres.model import InputError
from tests.instance import run, wait_for
from tests.modules.resource.queries import configured
from tests.test_manual import blocks


@pytest.fixture(scope="module")
def running(module_instance):
    return module_instance("--size", 2, *configured("n[0-1]"))


def test_a_job_is_submitted_awaited_and_read(running, tmp_path):
    client, script = running.client(), "cat; echo $WORD; echo oops >&2; exit 3"
    job = submit(client, ["sh", "-c", script], nodes=2, cwd=tmp_path, env={"WORD": "hi"})
    assert (job.wait()["status"], job.output(), job.output(2)) == (3, b"hi\n" * 2, b"oops\n" * 2)
    assert not job.cancel()
    assert not list(tmp_path.iterdir())
    filed = submit(client, ["echo", "x"], output=tmp_path / "out", dependency=f"afterany:{job.id}")
    assert Job(client, hex(filed.id)).output() == b"x\n"


def test_a_wait_may_time_out_and_a_job_be_canceled(running):
    job = submit(running.client(), ["sh", "-c", "echo up; exec sleep 1000"], time_limit=3600)
    assert next(job.follow()).data == b"up\n"
    with pytest.raises(TimeoutError):
        job.wait(0.05)
    assert job.row()["expiration"] - job.row()["t_start"] == pytest.approx(3600)
    assert job.cancel("enough")
    assert job.wait()["reason"].endswith("enough")


def test_bad_requests_raise_at_once(running):
    with pytest.raises(InputError, match="give a list"):
        submit(running.client(), "echo hi")
    with pytest.raises(TypeError, match="'max_workers': did you mean 'max_jobs'"):
        Executor(running.uri, max_workers=2)
    with pytest.raises(TypeError, match="'taks': did you mean 'ntasks'"):
        submit(running.client(), ["true"], taks=2)
    with pytest.raises(FileNotFoundError, match="no job 999"):
        Job(running.client(), 999).wait()
    with Executor(running.uri, ntasks=2) as executor, pytest.raises(InputError, match="one task"):
        executor.submit(print)


def test_functions_run_as_jobs(running, capsys):
    big = os.urandom(3 * 2**20)
    with Executor(running.uri, requires="host:n1") as executor:
        echoed = executor.submit(lambda data: print("said") or data[::-1], big)
        failing, dying = executor.submit(int, "x"), executor.submit(os._exit, 9)
        assert list(executor.map(pow, [2, 3], [2, 2])) == [4, 9]
    assert echoed.result() == big[::-1]
    assert "said" in capsys.readouterr().err
    assert Job(running.client(), echoed.job_id).row()["nodelist"] == "n1"
    assert isinstance(failing.exception(), ValueError)
    assert f"In job {failing.job_id}" in failing.exception().__notes__[0]
    assert dying.exception().row["status"] == 9


def test_commands_run_as_jobs_and_may_be_canceled(running):
    with Executor(running.uri) as executor:
        done = executor.submit_command(["sh", "-c", "cat; exit 2"], stdin=b"in", ntasks=2)
        late = executor.submit_command(["sleep", "1000"], time_limit="0.1s")
        refused = executor.submit_command(["true"], nodes=3)
        endless = executor.submit_command(["sleep", "1000"])
        wait_for(lambda: endless.job_id)
        assert endless.cancel()
        assert not concurrent.futures.wait([done, late, refused, endless]).not_done
    assert (done.result().returncode, done.result().stdout) == (2, b"inin")
    with pytest.raises(JobError, match="timeout"):
        late.result()
    with pytest.raises(OSError, match="can never run"):
        refused.result()
    assert Job(running.client(), endless.job_id).row()["state"] == "canceled"


def test_the_manuals_example(running, tmp_path):
    code = next(code for code in blocks("docs/use/api.md", "python") if "Executor" in code)
    result = run(sys.executable, "-c", code, env=running.env(), cwd=tmp_path)
    assert result.stdout == "completed b'hi\\nhi\\n'\n[1, 4, 9]\n0\n"
