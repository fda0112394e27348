"""Memory limits. The cgroups of these tests lie below the one that the tests run in."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.instance import wait_for
from tests.modules.job_manager.work import ended, nodes, parent_of, submit

MB = 2**20


def touching(size_mb):
    return f"{sys.executable} -S -c 'b\"x\" * {size_mb * MB}'"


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


def test_a_job_is_killed_beyond_its_memory_and_not_within_it(cgroup, instance):
    client = instance(*nodes(memory="1G"), env={"FLUXRES_CGROUP": str(cgroup)}).client()
    within, beyond = (submit(client, touching(mb), memory_bytes=64 * MB) for mb in (16, 128))
    assert ended(client, within) == ("completed", "")
    reason = "rank 0: out of memory: the limit on this node was 64M"
    assert ended(client, beyond) == ("failed", reason)
    assert children(cgroup) == []


def test_the_cgroups_of_a_killed_shepherd_are_removed_later(cgroup, instance, gate):
    client = instance(*nodes(memory="1G"), env={"FLUXRES_CGROUP": str(cgroup)}).client()
    id_ = submit(client, gate.script, memory_bytes=64 * MB)
    shepherd = parent_of(gate.await_tasks()[0])
    os.kill(shepherd, signal.SIGKILL)
    ended(client, id_)
    (stale,) = children(cgroup)
    wait_for(lambda: not (stale / "cgroup.procs").read_text())
    wait_for(lambda: not Path(f"/proc/{shepherd}").exists())
    assert ended(client, submit(client, memory_bytes=64 * MB)) == ("completed", "")
    assert children(cgroup) == []


def test_without_a_cgroup_memory_is_only_reserved_and_the_log_says_so_once(instance, tmp_path):
    flux = instance(*nodes(memory="1G"), env={"FLUXRES_CGROUP": str(tmp_path / "absent")})
    for _ in range(2):
        id_ = submit(flux.client(), touching(32), memory_bytes=MB)
        assert ended(flux.client(), id_) == ("completed", "")
    assert flux.cli("dmesg").stdout.count("memory is reserved but not enforced") == 1
