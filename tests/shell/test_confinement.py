"""A job is kept to its cores and GPUs. The cgroups lie below those that the tests run in."""

import os
import stat
import subprocess
from pathlib import Path

import pytest

from fluxres.process import cgroup, devicefilter
from tests.topology.machines import NVIDIA, card, machine
from tests.topology.test_drivers import NVIDIA_DRIVER

CONFINED = "--conf", "exec.sdexec-constrain-resources=true"
NULL, ZERO, FULL, RANDOM = (os.makedev(1, minor) for minor in (3, 5, 7, 8))


def skip_unless(limit):
    group = cgroup.Cgroup()
    try:
        limit(group)
    except OSError as error:
        pytest.skip(f"no such cgroup can be made here: {error}")
    finally:
        group.remove()


def test_a_task_cannot_leave_its_cores(instance):
    if len(cpus := os.sched_getaffinity(0)) < 2:
        pytest.skip("this needs two CPUs")
    skip_unless(lambda group: group.limit_cpus(cpus))
    widen = (
        "taskset",
        "-c",
        ",".join(map(str, cpus)),
        "grep",
        "Cpus_allowed_list",
        "/proc/self/status",
    )
    flux = instance(*CONFINED)
    bound = flux.cli("run", *widen[3:]).stdout
    assert flux.cli("run", *widen).stdout == bound


def test_other_jobs_gpus_are_hidden_and_its_own_count_from_0(instance, tmp_path):
    """Harmless devices stand in for the cards. The card with id 3 has the file nvidia0."""
    skip_unless(lambda group: group.hide_devices(["/dev/full"]))
    cards = [card(bus, NVIDIA) for bus in range(1, 5)]
    files = NVIDIA_DRIVER | {"dev/nvidiactl": "", "node.xml": machine(cards[:2], cards[2:])}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for minor, number in enumerate([ZERO, FULL, RANDOM, NULL]):
        os.mknod(tmp_path / f"dev/nvidia{minor}", stat.S_IFCHR | 0o600, number)
    if (
        not os.access(tmp_path / "dev/nvidia0", os.R_OK)
        or os.statvfs(tmp_path).f_flag & os.ST_NODEV
    ):
        pytest.skip("device files do not work in the temporary folder")
    env = {"HWLOC_XMLFILE": f"{tmp_path}/node.xml", "HWLOC_FSROOT": str(tmp_path)}
    flux = instance(
        *CONFINED, "--conf", "resource.norestrict=true", env=env | {"HWLOC_COMPONENTS": "xml,stop"}
    )
    flux.cli("submit", "-g1", "--output=/dev/null", "sleep", 1000)
    script = f"""cd {tmp_path}/dev
        for file in nvidia?; do (: <$file) 2>&- && printf '%s ' $file; done
        echo $CUDA_VISIBLE_DEVICES"""
    seen = flux.cli("run", "-N1", "-n2", "-g1", "sh", "-c", script).stdout.splitlines()
    assert sorted(seen) == ["nvidia1 nvidia2 0", "nvidia1 nvidia2 1"]


def test_a_filter_hides_devices_from_a_group_of_version_2():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    roots = [path for _, path, kind, *_ in mounts if kind == "cgroup2"]
    if not roots or os.getuid() or not os.access(roots[0] + own, os.W_OK):
        pytest.skip("this needs root, and a cgroup of version 2")
    (folder := Path(f"{roots[0]}{own}/fluxres-test-{os.getpid()}")).mkdir()
    try:
        try:
            devicefilter.deny(str(folder), [(1, 5), (1, 7)])
        except PermissionError:
            pytest.skip("BPF programs cannot be loaded here")
        script = f"""echo 0 >{folder}/cgroup.procs
            for name in null zero full random; do (: </dev/$name) 2>&- && echo $name; done"""
        assert subprocess.check_output(["sh", "-c", script], text=True) == "null\nrandom\n"
    finally:
        folder.rmdir()


@pytest.mark.parametrize("is_delegated", [True, False])
def test_version_2_gets_a_controller_only_once_the_group_is_empty(
    tmp_path, monkeypatch, is_delegated
):
    """Plain files stand in for a tree of version 2, which most machines will not lend."""
    for name in ("cgroup.type", "cgroup.subtree_control", "cgroup.procs"):
        (tmp_path / name).write_text("7\n" * (name == "cgroup.procs"))
    writes = []

    def write(folder, name, value):
        writes.append((os.path.relpath(f"{folder}/{name}", tmp_path), value))
        (tmp_path / "cgroup.procs").write_text("")

    monkeypatch.setattr(cgroup, "_write", write)
    monkeypatch.setattr(cgroup, "_find_parent", lambda _: (str(tmp_path), is_delegated))
    prepare = cgroup._prepare_parent.__wrapped__
    if is_delegated:
        prepare("cpuset")
        assert writes == [("broker/cgroup.procs", "7"), ("cgroup.subtree_control", "+cpuset")]
    else:
        with pytest.raises(OSError, match="holds processes"):
            prepare("cpuset")
        assert writes == []
