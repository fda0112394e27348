"""Which GPUs a broker takes for its own, and what its tasks are told."""

import json
import re

import pytest

from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.topology.gpus import AMD, INTEL, NVIDIA
from fluxres.topology.masks import CUDA, HIP, MASKS, ORDINAL, ROCR, ZE, GivenGpus, Gpu
from fluxres.topology.probe import probe
from tests.instance import fluxres
from tests.shared import corpus
from tests.topology import machines

V100S = [Gpu(i, NVIDIA, str(i), f"GPU-a{i}bc", "v100", str(i)) for i in range(4)]
MI50S = [Gpu(id_, AMD, str(i), f"GPU-f{i}", "", str(i)) for i, id_ in enumerate([3, 2, 0, 1])]
TILES = [Gpu(i, INTEL, str(i), tile=f"{i // 2}.{i % 2}") for i in range(4)]
COMPOSITE = {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}


def masks(given, ids, environment=None):
    variables = given.task_environment(IdSet.parse(ids), environment or {})
    return {name: value for name, value in variables.items() if name in MASKS}


@pytest.mark.parametrize(
    ("gpus", "environment", "ids"),
    [
        (V100S, {}, "0-3"),
        (V100S, {CUDA: "2,3"}, "2-3"),
        (V100S, {CUDA: " 3, 1,"}, "1,3"),
        (V100S, {CUDA: ""}, ""),
        (V100S, {CUDA: "-1"}, ""),
        (V100S, {CUDA: "NoDevFiles"}, ""),
        (V100S, {CUDA: "0,2,-1,1"}, "0,2"),
        (V100S, {CUDA: "1,4,2"}, "1"),
        (V100S, {CUDA: "GPU-a3bc,GPU-a1"}, "1,3"),
        (V100S, {CUDA: "GPU-a,0"}, ""),
        (V100S, {CUDA: "MIG-x,MIG-y,MIG-z"}, "0-2"),
        (V100S, {ROCR: "0", ZE: "1"}, "0-3"),
        (MI50S, {ROCR: "0,1"}, "2-3"),
        (MI50S, {ROCR: "GPU-F2"}, "0"),
        (MI50S, {ROCR: "2,3", HIP: "1"}, "1"),
        (MI50S, {ROCR: "2,3", CUDA: "0"}, "0"),
        (MI50S, {ROCR: "2,3", CUDA: "2,3", ORDINAL: "2,3"}, "0-1"),
        (MI50S, {HIP: "0", CUDA: "1"}, "3"),
        (MI50S, {ORDINAL: "1"}, "2"),
        (MI50S, {ROCR: ""}, ""),
        (TILES, {ZE: "1,9,2"}, "1-2"),
        (TILES, {ZE: ""}, "0-3"),
        (TILES, {ZE: "1", **COMPOSITE}, "2-3"),
        (TILES, {ZE: "0.1", **COMPOSITE}, "1"),
        ([], {CUDA: "2,3"}, "2-3"),
        ([], {CUDA: "GPU-x"}, "0"),
    ],
)
def test_a_broker_has_what_its_masks_leave(gpus, environment, ids):
    assert str(GivenGpus(gpus, environment).ids) == ids


@pytest.mark.parametrize(
    ("gpus", "environment", "ids", "expected"),
    [
        (V100S, {CUDA: "2,3"}, "3", {CUDA: "3"}),
        (V100S, {CUDA: "GPU-a3"}, "3", {CUDA: "GPU-a3"}),
        (V100S, {CUDA: "MIG-x,MIG-y"}, "1", {CUDA: "MIG-y"}),
        (MI50S, {}, "0,3", {ROCR: "2,0", HIP: "0,1", ORDINAL: "0,1", CUDA: "0,1"}),
        (TILES, {}, "2", {ZE: "2", CUDA: "2"}),
        ([], {}, "5", {CUDA: "5", ORDINAL: "5", ZE: "5"}),
        (V100S, {}, "", dict.fromkeys(MASKS, "-1")),
    ],
)
def test_a_task_is_told_the_names_that_the_driver_knows(gpus, environment, ids, expected):
    assert masks(GivenGpus(gpus, environment), ids) == expected


@pytest.mark.parametrize("gpus", [V100S, MI50S, TILES, [Gpu(4, NVIDIA, "0"), *MI50S]])
def test_an_instance_inside_a_task_has_exactly_the_gpus_of_that_task(gpus):
    outer = GivenGpus(gpus, {})
    for bits in range(2 ** len(gpus)):
        ids = IdSet(id_ for id_ in outer.ids if bits >> id_ & 1)
        assert GivenGpus(gpus, outer.task_environment(ids, {})).ids == ids


def test_a_job_that_asks_for_whole_cards_gets_its_tiles_by_card():
    assert masks(GivenGpus(TILES, {}), "1-2", COMPOSITE)[ZE] == "0.1,1.0"


def test_unlike_models_are_counted_in_the_order_of_the_brokers_mask():
    gpus = [V100S[0], V100S[1]._replace(model="a100")]

    def order(environment):
        return GivenGpus(gpus, environment).task_environment(IdSet([0]), {})["CUDA_DEVICE_ORDER"]

    assert order({CUDA: "0"}) == "FASTEST_FIRST"
    assert order({}) == order({CUDA: "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}) == "PCI_BUS_ID"


def test_a_gpu_outside_the_mask_is_never_handed_out():
    with pytest.raises(InputError, match=r"GPU 0 is outside .* CUDA_VISIBLE_DEVICES=2,3"):
        masks(GivenGpus(V100S, {CUDA: "2,3"}), "0,2")


@pytest.mark.parametrize(("path", "expected"), corpus("hwloc"))
async def test_real_amd_nodes(path, expected, tmp_path):
    if path.name == "corona.xml":  # Its first card on the bus is ROCm's third.
        assert masks(GivenGpus((await probe(str(path), timeout_s=60)).gpus, {}), "0")[ROCR] == "2"
    elif path.name == "tuo.SPX.xml":
        osdev = r'<object type="OSDev"[^>]*(/>|>.*?</object>)'
        (bare := tmp_path / "bare.xml").write_text(re.sub(osdev, "", path.read_text(), flags=re.S))
        assert len((await probe(str(bare), timeout_s=60)).shape.gpus) == expected["gpus"]


@pytest.fixture
def node(tmp_path):
    cards = [machines.card(bus, machines.NVIDIA) for bus in range(1, 5)]
    (path := tmp_path / "node.xml").write_text(machines.machine(cards[:2], cards[2:]))
    return str(path)


SCRIPT = """fluxres resource info --json
HIP_VISIBLE_DEVICES=0 fluxres run -g2 sh -c 'echo $CUDA_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES'
CUDA_VISIBLE_DEVICES=0 fluxres alloc -g1 fluxres run -g1 printenv CUDA_VISIBLE_DEVICES"""


@pytest.mark.parametrize("source", ["machine", "file", "config"])
def test_an_instance_hands_out_only_the_gpus_that_it_was_given(node, source):
    flags = {
        "machine": [],
        "file": ["--hwloc-xml", node],
        "config": ["--conf", 'resource.config=[{hosts="n0", cores="0-1", gpus="0-3"}]'],
    }[source]
    env = {CUDA: "2,3"} | ({"HWLOC_XMLFILE": node} if source == "machine" else {})
    done = fluxres("start", *flags, "sh", "-c", SCRIPT, env=env)
    *info, task, nested = done.stdout.splitlines()
    assert (json.loads("".join(info))["ngpus"], task, nested) == (2, "2,3", "2")
    assert ("leaving out GPU 0-1" in done.stderr) == (source == "config")
