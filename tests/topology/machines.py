"""Made-up machines, as hwloc XML."""

import itertools

NVIDIA, AMD, INTEL = "10de:1db8", "1002:66a1", "8086:0bd5"
_indexes = itertools.count(1)


def element(kind, *children, **attributes):
    text = "".join(f' {name}="{value}"' for name, value in attributes.items())
    inside = "".join(f"{child}\n" for child in children)
    return f'<object type="{kind}" gp_index="{next(_indexes)}"{text}>\n{inside}</object>'


def info(name, value):
    return f'<info name="{name}" value="{value}"/>'


def osdev(backend, *children):
    return element("OSDev", info("Backend", backend), *children, name="dev", osdev_type=5)


def card(bus, ids, *children, pci_class="0302"):
    kind = f"{pci_class} [{ids}] [0000:0000] a1"
    return element("PCIDev", *children, pci_busid=f"0000:{bus:02x}:00.0", pci_type=kind)


def machine(first=(), second=(), shared=(), cpus=((0, 1), (2, 3))):
    """Two sockets of 1 GiB, a core for each of `cpus`, and devices on either socket or both."""

    def sets(ids, nodes):
        words = f"{sum(1 << id_ for id_ in ids):x}"
        words = words.zfill(-(-len(words) // 8) * 8)
        cpuset = ",".join(f"0x{words[i : i + 8]}" for i in range(0, len(words), 8))
        nodeset = hex(nodes)
        return {
            "cpuset": cpuset,
            "complete_cpuset": cpuset,
            "nodeset": nodeset,
            "complete_nodeset": nodeset,
        }

    def socket(index, devices):
        own = sets(cpus[index], 1 << index)
        cores = [
            element("Core", element("PU", os_index=cpu, **one), os_index=cpu, **one)
            for cpu in cpus[index]
            for one in [sets([cpu], 1 << index)]
        ]
        memory = element("NUMANode", os_index=index, local_memory=2**30, **own)
        return element("Package", memory, *cores, *devices, os_index=index, **own)

    names = (info("HostName", "n1"), info("ProcessName", "lstopo"))
    parts = (*names, socket(0, first), socket(1, second), *shared)
    root = element("Machine", *parts, os_index=0, **sets([*cpus[0], *cpus[1]], 3))
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'
        f'<topology version="2.0">\n{root}\n</topology>\n'
    )


def layout(domains):
    """Such as ['0-1/0', '2-3/']: the cores and the GPUs of each."""
    return [f"{cores}/{gpus}" for cores, gpus in domains]
