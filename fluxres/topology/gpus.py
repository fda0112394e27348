"""Finds each GPU once in hwloc's export, however many back ends saw it."""

from collections.abc import Iterator

from fluxres.topology.xmltree import Element

_NVIDIA, _AMD, _INTEL = "10de", "1002", "8086"
_VENDOR_OF_BACKEND = {"CUDA": _NVIDIA, "NVML": _NVIDIA, "RSMI": _AMD, "LevelZero": _INTEL}
_VENDOR_OF_WORD = {"NVIDIA": _NVIDIA, "Advanced Micro": _AMD, "AMD": _AMD, "Intel": _INTEL}
_DISPLAY_CLASS = "03"
# ATI's Rage XL, Radeon 7000 and ES1000, which drive the console of a management controller.
_CONSOLE_CHIPS = ("1002:4752", "1002:5159", "1002:515e", "1002:5969")

Card = tuple[Element | None, Element]
"""A PCI device, or None where hwloc could not tell which; and the CPU object that it hangs from."""


def find_gpus(root: Element) -> list[Element]:
    """For each GPU, in order of PCI address, the CPU object that it is local to.

    That order is CUDA's under CUDA_DEVICE_ORDER=PCI_BUS_ID, and no CPU binding changes it.
    """
    devices = list(_devices(root, None, root))
    cards = _seen_by_backends(devices) or [card for d, card in devices if _is_gpu_card(d)]
    return [near for _, near in sorted(cards, key=_address)]


def _devices(parent: Element, pci: Element | None, near: Element) -> Iterator[tuple[Element, Card]]:
    for child in parent.children:
        if child.tag != "object":
            continue
        card = (
            child if child.get("type") == "PCIDev" else pci,
            child if child.get("cpuset") else near,
        )
        if child.get("type") in ("PCIDev", "OSDev"):
            yield child, card
        yield from _devices(child, *card)


def _seen_by_backends(devices: list[tuple[Element, Card]]) -> list[Card]:
    """A card holds as many GPUs as the back end that sees the most partitions there."""
    by_card: dict[Card, list[str]] = {}
    by_backend: dict[tuple[str, str], list[Card]] = {}
    for device, card in devices:
        # A Level Zero device that has sub-devices stands for them.
        if (backend := _backend(device)) and not any(map(_backend, device.children)):
            by_backend.setdefault((_vendor(device, backend, card), backend), []).append(card)
            if card[0]:
                by_card.setdefault(card, []).append(backend)
    gpus = [
        (_pci_ids(card[0])[:4], card)
        for card, backends in by_card.items()
        for _ in range(max(map(backends.count, set(backends))))
    ]
    # Devices without a PCI address are new only so far as their back end sees more than is known.
    for (vendor, _), cards in by_backend.items():
        excess = len(cards) - sum(vendor == known for known, _ in gpus)
        gpus += [(vendor, card) for card in cards if not card[0]][: max(excess, 0)]
    return [card for _, card in gpus]


def _backend(device: Element) -> str:
    """The compute back end that reported this object, if one did and it is a GPU."""
    if device.get("type") != "OSDev":
        return ""
    for name in (device.info("Backend"), device.get("subtype")):
        if name in _VENDOR_OF_BACKEND:
            return name
        if name == "OpenCL" and device.info("OpenCLDeviceType") in ("GPU", ""):
            return name
    return ""


def _vendor(device: Element, backend: str, card: Card) -> str:
    named = (id_ for word, id_ in _VENDOR_OF_WORD.items() if word in device.info("GPUVendor"))
    return _pci_ids(card[0])[:4] or _VENDOR_OF_BACKEND.get(backend) or next(named, "")


def _pci_ids(pci: Element | None) -> str:
    """'10de:1db1', of a pci_type such as '0302 [10de:1db1] [10de:1212] a1'."""
    return pci.get("pci_type").partition("[")[2][:9] if pci else ""


def _is_gpu_card(device: Element) -> bool:
    ids = _pci_ids(device)
    return (
        device.get("pci_type").startswith(_DISPLAY_CLASS)
        and ids.startswith((_NVIDIA, _AMD))
        and ids not in _CONSOLE_CHIPS
    )


def _address(card: Card) -> tuple[bool, int, str]:
    address = card[0].get("pci_busid") if card[0] else ""
    return not address, len(address), address
