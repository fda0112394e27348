"""What a system instance verifies when its config does not say."""

from tests.modules.resource.queries import await_status, reasons
from tests.topology.machines import INTEL, NVIDIA, card, machine

DISK = card(9, "8086:0953", pci_class="0108")
NEEDS_A_BACK_END = card(1, INTEL, pci_class="0380")


def test_missing_gpus_drain_a_node_where_hwloc_can_see_gpus(system):
    gpus = [card(bus, NVIDIA) for bus in range(1, 6)]
    kinds = gpus[:4], gpus, gpus[:3], [DISK], [], [DISK, NEEDS_A_BACK_END]
    machines = [machine(devices) for devices in kinds]
    site = system(len(machines), verify=True)
    site.config.write_text(site.config.read_text().replace("cores =", 'gpus = "0-3", cores ='))
    for rank, xml in enumerate(machines):
        (site.folder / f"{rank}.xml").write_text(xml)
        site.launch(rank, "--hwloc-xml", f"{rank}.xml")
    site.brokers[0].serving()
    await_status(client := site.client(), online="0-5", pending="", up="0-1,4-5")
    assert reasons(client) == {"2": "missing gpu3", "3": "missing gpu[0-3]"}
