"""Reads a node's cores, GPUs and layout from hwloc's export, as values that can cross a pipe."""

from fluxres.topology.drivers import Drivers
from fluxres.topology.errors import ProbeError
from fluxres.topology.gpus import can_see_gpus, find_gpus, listing
from fluxres.topology.xmltree import Element, parse

Domains = list[tuple[list[int], list[int]]]
"""The core ids and GPU ids of each socket, or of each NUMA node."""


def describe(usable: Element, whole: Element, drivers: Drivers | None) -> dict[str, object]:
    """The facts of `usable`, which is `whole` or the part of it that a CPU binding leaves.

    Which CPUs a device is near is read from `whole`. When hwloc removes a socket, it moves that
    socket's devices up the tree, where they would seem near to the CPUs that remain.
    """
    pus = _cpusets(usable, "PU")
    cores = _cores(usable)
    if not cores:
        raise ProbeError("it has no usable core: check its CPU sets with `lstopo --disallowed`")
    devices = find_gpus(whole, drivers)
    gpus = [_cpuset(gpu.near) for gpu in devices if gpu.id is not None]
    return {
        "cores": len(cores),
        "gpus": len(gpus),
        "devices": listing(devices),
        "can_see_gpus": can_see_gpus(whole, devices),
        "pus": len(pus),
        "sockets": _disjoint(_domains(_cpusets(whole, "Package"), cores, gpus)),
        "numa_nodes": _domains(_cpusets(whole, "NUMANode"), cores, gpus),
        "memory_bytes": sum(int(n.get("local_memory") or 0) for n in _objects(usable, "NUMANode")),
    }


def cpus_of_cores(xml: str) -> list[list[int]]:
    """The kernel's CPU numbers for each core id of an exported topology."""
    cores = _cores(parse(xml.encode()))
    return [[n for n in range(core.bit_length()) if core >> n & 1] for core in cores]


def _cores(root: Element) -> list[int]:
    """The CPU set of each core, in order of id. If there are no Core objects, each PU is a core."""
    return _cpusets(root, "Core") or _cpusets(root, "PU")


def _objects(root: Element, kind: str) -> list[Element]:
    return [e for e in root.walk() if e.tag == "object" and e.get("type") == kind]


def _cpusets(root: Element, kind: str) -> list[int]:
    """The CPU sets of the objects of one type. Empty sets are left out."""
    return [cpuset for cpuset in map(_cpuset, _objects(root, kind)) if cpuset]


def _cpuset(element: Element) -> int:
    """An object's CPUs as a bit mask.

    hwloc writes 32-bit words, the highest first, and may leave a word of zeros empty.
    """
    words = element.get("cpuset").replace("0xf...f", "0xffffffff").split(",")
    return int("".join(word.removeprefix("0x").zfill(8) for word in words), 16)


def _domains(cpusets: list[int], cores: list[int], gpus: list[int]) -> Domains:
    """The cores and GPUs in each of `cpusets`, which are sockets or NUMA nodes.

    NUMA nodes may share CPUs, so a GPU goes to the narrowest one that has all the CPUs that the GPU
    is near.
    """
    domains: Domains = [
        ([id_ for id_, core in enumerate(cores) if core & cpuset], []) for cpuset in cpusets
    ]
    narrowest_first = sorted(zip(cpusets, domains, strict=True), key=lambda d: d[0].bit_count())
    for id_, near in enumerate(gpus):
        for cpuset, (_, local_gpus) in narrowest_first:
            if near and near & cpuset == near:
                local_gpus.append(id_)
                break
    return [domain for domain in domains if domain[0]]


def _disjoint(domains: Domains) -> Domains:
    """Keep each core only in its first socket. Faulty firmware can report sockets that overlap."""
    taken: set[int] = set()
    kept = []
    for cores, gpus in domains:
        if own := [core for core in cores if core not in taken]:
            kept.append((own, gpus))
            taken.update(own)
    return kept
