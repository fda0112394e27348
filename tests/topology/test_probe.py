"""What the probe finds, with each library."""

import os
import re
import shutil
import subprocess

import pytest

from fluxres.topology.probe import ProbeError, probe
from tests.shared import corpus
from tests.topology.machines import AMD, INTEL, NVIDIA, card, info, layout, machine, osdev

pytestmark = pytest.mark.usefixtures("library")


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "node.xml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return probe(str(path), timeout_s=60)

    return read


@pytest.fixture
def bound_cpu():
    """Binds this thread, and so its children, to one CPU."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(before)})
    yield max(before)
    os.sched_setaffinity(0, before)


@pytest.mark.parametrize(("path", "expected"), corpus("hwloc"))
async def test_corpus(path, expected, read):
    try:
        topology = await probe(str(path), timeout_s=60)
    except ProbeError as error:
        assert "error" in expected
        assert re.search(r"XML version 3\.0, and hwloc 2\.\d+", str(error))
        return
    shape = topology.shape
    if "error" not in expected:
        found = (list(shape.cores), shape.pus, list(shape.gpus), topology.memory_bytes)
        cores, gpus = list(range(expected["cores"])), list(range(expected["gpus"]))
        assert found == (cores, expected["pus"], gpus, expected["memory_bytes"])
    for domain in (*shape.sockets, *shape.numa_nodes):
        assert domain.cores and domain.cores <= shape.cores and domain.gpus <= shape.gpus
    if shape.sockets:
        assert sorted(c for socket in shape.sockets for c in socket.cores) == list(shape.cores)
    assert (await read(topology.xml))[:2] == topology[:2]


async def test_this_machine():
    topology = await probe(None, timeout_s=60)
    assert topology.shape.pus == len(os.sched_getaffinity(0))
    assert topology.memory_bytes > 0


async def test_a_binding_confines_the_probe(bound_cpu):
    shape = (await probe(None, timeout_s=60)).shape
    assert (str(shape.cores), shape.pus) == ("0", 1)


async def test_a_confined_broker_keeps_the_other_sockets_gpus(bound_cpu, tmp_path, monkeypatch):
    gpus = [card(2, NVIDIA, osdev("CUDA"))], [card(1, NVIDIA, osdev("CUDA"))]
    cpus = (bound_cpu, bound_cpu + 1), (bound_cpu + 2, bound_cpu + 3)
    path = tmp_path / "node.xml"
    path.write_text(machine(*gpus, cpus=cpus))
    monkeypatch.setenv("HWLOC_XMLFILE", str(path))
    monkeypatch.setenv("HWLOC_THISSYSTEM", "1")

    shape, memory_bytes, *_ = await probe(None, timeout_s=60)
    assert (str(shape.cores), str(shape.gpus), memory_bytes) == ("0", "0-1", 2 * 2**30)
    assert layout(shape.sockets) == layout(shape.numa_nodes) == ["0/1"]

    assert len((await probe(None, restrict=False, timeout_s=60)).shape.cores) == 4
    monkeypatch.setenv("HWLOC_THISSYSTEM_ALLOWED_RESOURCES", "1")
    assert len((await probe(str(path), timeout_s=60)).shape.cores) == 4


async def test_hwloc_synthetic_replaces_the_machine_but_not_a_file(bound_cpu, read, monkeypatch):
    monkeypatch.setenv("HWLOC_SYNTHETIC", "package:2 numa:2 core:20 pu:2")
    shape = (await probe(None, timeout_s=60)).shape
    assert (shape.pus, layout(shape.sockets)) == (160, ["0-39/", "40-79/"])
    assert layout(shape.numa_nodes) == ["0-19/", "20-39/", "40-59/", "60-79/"]
    assert (await read(machine())).shape.pus == 4


async def test_without_cores_each_pu_is_one(monkeypatch):
    monkeypatch.setenv("HWLOC_SYNTHETIC", "package:2 pu:3")
    assert layout((await probe(None, timeout_s=60)).shape.sockets) == ["0-2/", "3-5/"]


async def test_a_socket_without_cores_is_left_out_but_for_its_memory_and_gpus(read):
    shape, memory_bytes, *_ = await read(machine(second=[card(1, NVIDIA)], cpus=((0, 1), ())))
    assert layout(shape.sockets) == layout(shape.numa_nodes) == ["0-1/"]
    assert (str(shape.gpus), memory_bytes) == ("0", 2 * 2**30)


async def test_gpus_are_numbered_by_address_and_listed_where_they_are_local(read):
    shape = (await read(machine([card(9, AMD)], [card(1, AMD)], [card(5, AMD)]))).shape
    assert str(shape.gpus) == "0-2"
    assert layout(shape.sockets) == layout(shape.numa_nodes) == ["0-1/2", "2-3/0"]


def opencl(vendor, kind="GPU"):
    return osdev("OpenCL", info("OpenCLDeviceType", kind), info("GPUVendor", vendor))


GPU_COUNTS = {
    "three back ends": ([card(1, NVIDIA, osdev("CUDA"), osdev("NVML"), osdev("OpenCL"))], 1),
    "partitions": ([card(1, AMD, osdev("OpenCL"), *(osdev("RSMI") for _ in range(3)))], 3),
    "two vendors": ([card(1, NVIDIA, osdev("CUDA")), card(2, AMD, osdev("OpenCL"))], 2),
    "Level Zero": ([card(1, INTEL, osdev("LevelZero"), osdev("OpenCL"))], 1),
    "tiles": ([card(1, INTEL, osdev("LevelZero", osdev("LevelZero"), osdev("LevelZero")))], 2),
    "no address": ([osdev(backend) for backend in ("CUDA", "CUDA", "NVML", "NVML")], 2),
    "one address lost": ([card(1, NVIDIA, osdev("CUDA")), opencl("NVIDIA Corporation")], 1),
    "another's lost": ([card(1, NVIDIA, osdev("CUDA")), opencl("Advanced Micro Devices")], 2),
    "an FPGA": ([card(1, "10ee:5004", opencl("Xilinx", "Accelerator"), pci_class="1200")], 0),
    "no back end": ([card(1, NVIDIA), card(2, AMD, pci_class="0380")], 2),
    "a card that the back end skips": ([card(1, NVIDIA, osdev("CUDA")), card(2, NVIDIA)], 1),
    "consoles": (
        [card(1, "1a03:2000", pci_class="0300"), card(2, "1002:515e", pci_class="0300")],
        0,
    ),
    "an MI300": ([card(1, "1002:74a1", pci_class="1200")], 1),
    "a Ryzen's NPU": ([card(1, "1022:17f0", pci_class="1180")], 0),
    "Ryzen graphics alone": ([card(9, "1002:164e", pci_class="0300")], 1),
    "Ryzen graphics and a card": ([card(1, NVIDIA), card(9, "1002:164e", pci_class="0300")], 1),
    "only OpenCL, on Ryzen graphics": ([card(1, NVIDIA), card(9, "1002:13c0", opencl("AMD"))], 1),
    "one vendor has no back end": ([card(1, NVIDIA, osdev("CUDA")), card(2, AMD)], 2),
    "an NVSwitch": ([card(1, "10de:1ac2", pci_class="0680")], 0),
}


@pytest.mark.parametrize(("devices", "count"), GPU_COUNTS.values(), ids=GPU_COUNTS)
async def test_each_gpu_counts_once(devices, count, read):
    assert len((await read(machine(devices))).shape.gpus) == count


SPELLINGS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "one line": lambda text: text.replace("\n", ""),
    "blank lines": lambda text: "\n\n" + text,
    "comments": lambda text: text.replace("<object", "<!-- <a> --><object"),
    "single quotes": lambda text: text.replace('"', "'"),
    "escapes": lambda text: text.replace("&#9;", "&#x09;").replace("'", "&apos;"),
    "type second": lambda text: re.sub(r'( type="\w+")( gp_index="\d+")', r"\2\1", text),
    "another host": lambda text: text.replace('"n1"', '"n2"').replace('"lstopo"', '"flux"'),
}


@pytest.mark.parametrize("respell", SPELLINGS.values(), ids=SPELLINGS)
async def test_the_spelling_of_a_file_changes_nothing(respell, read):
    text = machine([card(1, NVIDIA, info("Label", "&lt;a&gt;&#9;&amp;&quot;"), osdev("CUDA"))])
    assert await read(respell(text)) == await read(text)


@pytest.mark.skipif(not shutil.which("lstopo-no-graphics"), reason="lstopo is not on PATH")
async def test_lstopo_loads_the_export(tmp_path):
    shape, _, xml, *_ = await probe(None, timeout_s=60)
    assert "HostName" not in xml and "ProcessName" not in xml
    (tmp_path / "out.xml").write_text(xml)
    command = ["lstopo-no-graphics", "-i", tmp_path / "out.xml", "--only", "pu"]
    assert len(subprocess.check_output(command).splitlines()) == shape.pus


async def test_hwlocs_complaint_is_in_the_error_and_not_on_the_terminal(read, capfd):
    with pytest.raises(ProbeError, match=r"node\.xml: hwloc refuses it: .*it said: .*Banana"):
        await read(machine().replace('"Core"', '"Banana"'))
    assert capfd.readouterr() == ("", "")


async def test_a_topology_whose_cpus_are_all_disallowed(read):
    text = machine().replace('"Machine"', '"Machine" allowed_cpuset="0x0"')
    with pytest.raises(ProbeError, match=r"cannot use hwloc XML .*node\.xml"):
        await read(text)
