"""Jobs while some ranks are unknown. hwloc waits without end to read its XML from a FIFO."""

import os

import pytest

from tests.instance import run, wait_for
from tests.modules.job_manager.work import ended, nodes, row, submit

EAGER = """
from fluxres.sched.fcfs import Fcfs

class Eager(Fcfs):
    eager = True
"""


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return str(tmp_path / "fifo")


def test_an_eager_plugin_runs_jobs_while_a_probe_hangs(instance, fifo, tmp_path):
    (tmp_path / "eager.py").write_text(EAGER)
    flags = ["--size", 2, "--hosts", "n[0-1]", "--sched", tmp_path / "eager.py", *nodes()]
    flux = instance(*flags, "--conf", "resource.probe-timeout=1h", env={"HWLOC_XMLFILE": fifo})
    client = flux.client()
    small, wide = submit(client), submit(client, slots=5)
    assert ended(client, small) == ("completed", "")
    assert row(client, wide)["reason"].startswith("waits for rank 1 to be discovered")
    assert "tasks start unbound" in flux.cli("dmesg").stdout
    assert flux.stop() == 0


def test_a_job_is_impossible_only_once_no_rank_is_missing(instance, tmp_path):
    xml = tmp_path / "node.xml"
    os.mkfifo(xml)
    flags = ["--size", 2, "--hosts", "n[0-1]", "--conf", "resource.probe-timeout=2s", *nodes()]
    flux = instance(*flags, env={"HWLOC_XMLFILE": str(xml)})
    client = flux.client()
    fits, too_wide = submit(client, slots=6), submit(client, slots=7)
    reason = "waits for rank 1 to be discovered: it needs 7 cores, and there are 4 cores"
    wait_for(lambda: row(client, too_wide)["reason"] == reason)
    run("lstopo-no-graphics", "--input", "core:2 pu:1", "--of", "xml", tmp_path / "new.xml")
    (tmp_path / "new.xml").replace(xml)
    reason = "it can never run: it needs 7 cores, and there are 6 cores"
    assert ended(client, too_wide) == ("failed", reason)
    assert ended(client, fits) == ("completed", "")
