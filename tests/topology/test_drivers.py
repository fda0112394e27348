"""The PCI bus shows four cards, and the drivers' files say which of them we may use."""

import pytest

from fluxres.topology.masks import CUDA
from fluxres.topology.probe import probe
from tests.topology.machines import AMD, NVIDIA, card, layout, machine


@pytest.fixture
def live(tmp_path, monkeypatch):
    """HWLOC_COMPONENTS makes hwloc take the file, though HWLOC_FSROOT is set."""

    def live(model, files):
        cards = [card(bus, model) for bus in range(1, 5)]
        for name, text in (files | {"node.xml": machine(cards[:2], cards[2:])}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setenv("HWLOC_XMLFILE", str(tmp_path / "node.xml"))
        monkeypatch.setenv("HWLOC_COMPONENTS", "xml,stop")
        monkeypatch.setenv("HWLOC_FSROOT", str(tmp_path))
        return probe(None, restrict=False, timeout_s=60)

    return live


NVIDIA_DRIVER = {
    f"proc/driver/nvidia/gpus/0000:0{bus}:00.0/information": (
        f"GPU UUID: \t GPU-{bus}\nDevice Minor: \t {4 - bus}\nGPU Excluded:\t No\n"
    )
    for bus in range(1, 5)
}


async def test_hidden_nvidia_cards_are_skipped_and_the_rest_count_from_0(live):
    files = dict.fromkeys(["dev/nvidiactl", "dev/nvidia0", "dev/nvidia1"], "")
    found = await live(NVIDIA, NVIDIA_DRIVER | files)
    assert layout(found.shape.sockets) == ["0-1/", "2-3/0-1"]
    assert str(found.masked({CUDA: "0,1"}).shape.gpus) == "0-1"
    assert layout(found.masked({CUDA: "GPU-4"}).shape.sockets) == ["0-1/", "2-3/1"]


@pytest.mark.parametrize(
    ("files", "count"),
    [({}, 0), (NVIDIA_DRIVER, 0), (NVIDIA_DRIVER | {"usr/bin/nvidia-modprobe": ""}, 4)],
    ids=["no driver", "a container without GPUs", "before the first use"],
)
async def test_nvidia_cards_without_device_files(live, files, count):
    found = await live(NVIDIA, files)
    assert (len(found.shape.gpus), found.can_see_gpus) == (count, True)


async def test_amd_gpus_are_those_of_the_driver_in_its_order(live):
    files = dict.fromkeys(["dev/kfd", *(f"dev/dri/renderD{n}" for n in (129, 131, 132))], "")
    # A CPU, card 4, a hidden card, and two partitions of card 1.
    for node, place in enumerate([0, 0x400, 0x300, 0x100, 0x101]):
        files[f"sys/class/kfd/kfd/topology/nodes/{node}/properties"] = (
            f"simd_count {64 * bool(node)}\nlocation_id {place}\ndrm_render_minor {128 + node}\n"
        )
    found = await live(AMD, files)
    assert layout(found.shape.sockets) == ["0-1/0-1", "2-3/2"]
    assert {gpu.id: gpu.name for gpu in found.gpus} == {2: "0", 0: "1", 1: "2"}
