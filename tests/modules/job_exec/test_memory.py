"""Memory limits. The cgroups of these tests lie below the one that the tests run in."""

import contextlib
import errno
import os
import signal
import sys
from pathlib import Path

import pytest

from fluxres.shell.spawn import CgroupError, Launch, spawn
from tests.modules.job_exec.manager import MB, Manager, nodes
from tests.processes import parent_of

OUT_OF_MEMORY = ("oom", "rank 0: out of memory: the limit on this node was 64M")


def holding(size_mb, seconds=1000, before=""):
    code = f'import os, time; data = b"x" * {size_mb * MB}; {before}time.sleep({seconds})'
    return f"{sys.executable} -S -c '{code}'"


@pytest.fixture
def cgroup():
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {names: path for _, names, path in lines}
    own = f"/memory{paths['memory']}" if "memory" in paths else paths.get("", "")
    folder = Path(f"/sys/fs/cgroup{own}/fluxres-test-{os.getpid()}")
    with contextlib.ExitStack() as later:
        with contextlib.suppress(OSError):
            folder.mkdir()
            later.callback(folder.rmdir)
        if not any((folder / name).exists() for name in ("memory.max", "memory.limit_in_bytes")):
            pytest.skip("no memory cgroup can be made here")
        yield folder


def children(folder):
    return [path for path in folder.iterdir() if path.is_dir()]


def test_a_cgroup_kills_a_job_beyond_its_memory_and_is_removed(cgroup, instance, tmp_path, gate):
    jobs = Manager(instance(*nodes(), env={"FLUXRES_CGROUP": str(cgroup)}), tmp_path)
    assert jobs.run(holding(16, 0), memory=64 * MB) == []
    for script in (holding(128), f"{holding(128)}; true"):
        assert jobs.outcome(jobs.start(script, memory=64 * MB))[1:] == OUT_OF_MEMORY
    key = jobs.start(gate.script, memory=64 * MB)
    os.kill(parent_of(gate.await_tasks()[0]), signal.SIGKILL)
    jobs.wait(key)
    assert children(cgroup) == []


def test_without_a_cgroup_the_limit_is_enforced_by_polling(instance, tmp_path):
    parent = tmp_path / "absent"
    flux = instance(*nodes(), env={"FLUXRES_CGROUP": str(parent)})
    jobs = Manager(flux, tmp_path)
    assert jobs.run(holding(40, 0.4, "os.fork(); os.fork(); "), memory=64 * MB) == []
    key = jobs.start(f"(setsid {holding(40)} &); {holding(40)}", memory=64 * MB)
    assert jobs.outcome(key)[1:] == OUT_OF_MEMORY and jobs.wait(key).peak_memory_bytes > 64 * MB
    log = flux.cli("dmesg").stdout
    assert log.count("enforced by polling") == 1 and str(parent) in log


def test_a_program_is_not_run_outside_a_cgroup_that_it_cannot_join(tmp_path):
    """The shell takes this error as its cue to poll, and starts the task again."""

    def join():
        raise PermissionError(errno.EACCES, "")

    launch = Launch(["touch", str(tmp_path / "ran")], os.environ, [0, 1, 2], (), {}, False, join)
    with pytest.raises(CgroupError, match="Permission denied"):
        spawn(launch)
    assert not (tmp_path / "ran").exists()
