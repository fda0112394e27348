"""The child process: its isolation, its library, and each way that it can end."""

import asyncio
import ctypes.util
import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fluxres.topology.probe import ProbeError, probe
from tests.instance import PATIENCE_S
from tests.shared import ROOT

CALLER = """
import asyncio, sys
from fluxres.topology import probe, xmlfile
asyncio.run(probe.probe(None, timeout_s=60))
print("cffi" in str(list(sys.modules)), "libhwloc" in open("/proc/self/maps").read())
"""


async def until(condition):
    async with asyncio.timeout(30):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value


def proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def probes_of(parent_pid):
    """The children of a process that have got as far as loading libhwloc."""
    return [
        int(pid)
        for pid in filter(str.isdigit, os.listdir("/proc"))
        if f"\nPPid:\t{parent_pid}\n".encode() in proc(pid, "status")
        and b"libhwloc" in proc(pid, "maps")
    ]


@pytest.fixture
def stuck_hwloc(tmp_path, monkeypatch):
    """hwloc waits without end to read its XML from a FIFO."""
    os.mkfifo(tmp_path / "fifo")
    monkeypatch.setenv("HWLOC_XMLFILE", str(tmp_path / "fifo"))
    # On a busy machine, a killed child may take so long to exit that it passes for a stuck one.
    monkeypatch.setattr("fluxres.process.run._KILLED_EXIT_S", PATIENCE_S)


def test_the_caller_loads_neither_cffi_nor_hwloc():
    assert subprocess.check_output([sys.executable, "-c", CALLER], cwd=ROOT) == b"False False\n"


async def test_stray_modules_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "fluxres").mkdir()
    for name in ("fluxres/__init__.py", "json.py", "_cffi_backend.py"):
        (tmp_path / name).write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    live = await probe(None, timeout_s=60)
    (tmp_path / "-node.xml").write_text(live.xml)
    assert (await probe("-node.xml", timeout_s=60)).memory_bytes == live.memory_bytes


async def test_a_time_out_leaves_no_child(stuck_hwloc):
    with pytest.raises(ProbeError, match=r"cannot probe this machine: .* no answer in 0\.3 s"):
        await probe(None, timeout_s=0.3)
    assert not probes_of(os.getpid())


async def test_cancelling_kills_and_reaps_the_child(stuck_hwloc):
    gc.collect()  # Or files that earlier tests dropped could be closed meanwhile.
    descriptors = os.listdir("/proc/self/fd")
    task = asyncio.create_task(probe(None, timeout_s=60))
    (pid,) = await until(lambda: probes_of(os.getpid()))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not proc(pid, "status")
    assert os.listdir("/proc/self/fd") == descriptors


async def test_a_crash_is_an_error(stuck_hwloc):
    task = asyncio.create_task(probe(None, timeout_s=60))
    (pid,) = await until(lambda: probes_of(os.getpid()))
    os.kill(pid, signal.SIGSEGV)
    with pytest.raises(ProbeError, match="hwloc died of signal 11"):
        await task


async def test_the_child_dies_with_its_parent(stuck_hwloc):
    with subprocess.Popen([sys.executable, "-c", CALLER], cwd=ROOT) as parent:
        try:
            (pid,) = await until(lambda: probes_of(parent.pid))
        finally:
            parent.kill()
    assert await until(lambda: not proc(pid, "maps"))


async def test_an_answer_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("fluxres.topology.probe.MAX_ANSWER_BYTES", 100)
    with pytest.raises(ProbeError, match="larger than the limit"):
        await probe(None, timeout_s=60)


@pytest.mark.parametrize(
    ("choice", "cause"),
    [("/no/such/libhwloc.so", "No such file"), ("libm.so.6", "libm.so.6 is not libhwloc")],
)
async def test_a_forced_library_has_no_fallback(choice, cause, monkeypatch):
    monkeypatch.setenv("FLUXRES_HWLOC_LIBRARY", choice)
    with pytest.raises(ProbeError, match=f"{cause}.*set FLUXRES_HWLOC_LIBRARY"):
        await probe(None, timeout_s=60)


@pytest.mark.skipif(not ctypes.util.find_library("hwloc"), reason="the site has no libhwloc")
@pytest.mark.parametrize(("choice", "from_wheel"), [("", False), ("bundled", True)])
async def test_the_sites_library_comes_first(choice, from_wheel, stuck_hwloc, monkeypatch):
    monkeypatch.setenv("FLUXRES_HWLOC_LIBRARY", choice)
    task = asyncio.create_task(probe(None, timeout_s=60))
    (pid,) = await until(lambda: probes_of(os.getpid()))
    maps = proc(pid, "maps")
    task.cancel()
    await asyncio.wait([task])
    assert (b"cmeel.prefix" in maps) == from_wheel


SITE_PLUGINS = {path.name for path in Path("/usr").glob("lib*/*/hwloc/hwloc_*.so")}


@pytest.mark.skipif("hwloc_pci.so" not in SITE_PLUGINS, reason="the site's hwloc has no plugins")
async def test_the_sites_plugins_load_but_for_gl(stuck_hwloc):
    task = asyncio.create_task(probe(None, timeout_s=60))
    (pid,) = await until(lambda: probes_of(os.getpid()))
    # hwloc opens the FIFO once its plugins are loaded.
    with await asyncio.to_thread(open, os.environ["HWLOC_XMLFILE"], "wb"):
        maps = proc(pid, "maps")
        task.cancel()
        await asyncio.wait([task])
    assert b"hwloc_pci.so" in maps and b"hwloc_gl.so" not in maps


async def test_the_wheel_stands_in_and_then_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "libhwloc.so.15").touch()  # The loader stops at the first file of that name.
    assert (await probe(None, timeout_s=60)).shape.cores
    (tmp_path / "libpciaccess.so.0").touch()
    with pytest.raises(ProbeError, match=r"libpciaccess\.so\.0.*: install hwloc .*libhwloc15"):
        await probe(None, timeout_s=60)
