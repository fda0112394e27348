"""Finds each GPU once in hwloc's export, however many back ends saw it."""

from collections.abc import Iterator

from fluxres.topology.drivers import Drivers
from fluxres.topology.xmltree import Element

NVIDIA, AMD, INTEL = "10de", "1002", "8086"

_VENDOR_OF_BACKEND = {"CUDA": NVIDIA, "NVML": NVIDIA, "RSMI": AMD, "LevelZero": INTEL}
_VENDOR_OF_WORD = {"NVIDIA": NVIDIA, "Advanced Micro": AMD, "AMD": AMD, "Intel": INTEL}
_GPU_CLASSES = ("03", "1200")  # Display controllers, and accelerators such as AMD's MI300.
# ATI's Rage XL, Radeon 7000 and ES1000, which drive the console of a management controller.
_CONSOLE_CHIPS = ("1002:4752", "1002:5159", "1002:515e", "1002:5969")
# The PCI device ids of the graphics in AMD's Ryzen processors, from Raven Ridge to Krackan Point.
_RYZEN_GRAPHICS = (
    "15dd 15d8 15e7 1636 1638 164c 163f 1435 164d 1681 164e 13c0 1506 15bf 15c8 1900 1901 150e "
    "1586 1114"
)
_INTEL_GRAPHICS_ADDRESS = "0000:00:02.0"

Card = tuple[Element | None, Element]
"""A PCI device, or None where hwloc could not tell which; and the CPU object that it hangs from."""


class Device:
    """A GPU, or one partition or tile of a card."""

    def __init__(self, vendor: str, card: Card, uuid: str = "", order: int = 0) -> None:
        self.vendor, self.uuid = vendor, uuid
        self.pci, self.near = card
        self.address = self.pci.get("pci_busid") if self.pci else ""
        self.model = _pci_ids(self.pci)
        self.order = order  # Its driver lists devices by this, and then by PCI address.
        self.id: int | None = None
        self.file = ""

    @property
    def is_built_in(self) -> bool:
        if self.vendor == INTEL:
            return self.address == _INTEL_GRAPHICS_ADDRESS
        return self.vendor == AMD and self.model[5:] in _RYZEN_GRAPHICS.split()


def find_gpus(root: Element, drivers: Drivers | None) -> list[Device]:
    """Find the devices that the drivers list, and number them in order of PCI address.

    No CPU binding changes that order. Built-in graphics get no id on a node that has another GPU.
    """
    objects = list(_devices(root, None, root))
    seen = _seen_by_backends(objects)
    vendors_seen = {gpu.vendor for gpu in seen}
    unseen = [
        Device(_pci_ids(pci)[:4], card)
        for pci, card in objects
        if _is_gpu_card(pci) and _pci_ids(pci)[:4] not in vendors_seen
    ]
    has_a_card = not all(gpu.is_built_in for gpu in seen + unseen)
    gpus = sorted(_usable(seen, unseen, drivers) if drivers else seen + unseen, key=_address)
    for id_, gpu in enumerate(gpu for gpu in gpus if not (has_a_card and gpu.is_built_in)):
        gpu.id = id_
    return gpus


def _usable(seen: list[Device], unseen: list[Device], drivers: Drivers) -> list[Device]:
    """Keep the devices that this process may use.

    A back end has opened each device that it saw, so those are usable. The exception is RSMI, which
    only reads /sys.
    """
    usable = list(seen)
    for gpu in (gpu for gpu in seen + unseen if gpu.vendor == NVIDIA):
        uuid = drivers.nvidia_uuid(gpu.address)
        gpu.uuid, gpu.file = gpu.uuid or uuid or "", drivers.nvidia_file(gpu.address)
        if uuid is not None and gpu in unseen:
            usable.append(gpu)
    if (listed := drivers.amd_gpus()) is None:
        return usable
    cards = {gpu.address: (gpu.pci, gpu.near) for gpu in seen + unseen if gpu.vendor == AMD}
    usable = [gpu for gpu in usable if gpu.vendor != AMD]
    for order, (address, uuid, file) in enumerate(listed):
        # A partition has its card's address, with a function number of its own.
        if card := cards.get(address) or cards.get(address[:-1] + "0"):
            usable.append(Device(AMD, card, uuid, order))
            usable[-1].file = file
    return usable


def listing(gpus: list[Device]) -> list[tuple[int | None, str, str, str, str, str, str]]:
    """The fields of `masks.Gpu` for each device, in the order of each vendor's driver."""
    rows = []
    for vendor in dict.fromkeys(gpu.vendor for gpu in gpus):
        own = sorted((gpu for gpu in gpus if gpu.vendor == vendor), key=lambda gpu: gpu.order)
        cards: dict[Element | Device, list[Device]] = {}
        for gpu in own:
            cards.setdefault(gpu.pci or gpu, []).append(gpu)
        tiles = {
            gpu: f"{card}.{tile}" if len(parts) > 1 else str(card)
            for card, parts in enumerate(cards.values())
            for tile, gpu in enumerate(parts)
        }
        rows += [
            (gpu.id, vendor, str(index), gpu.uuid, gpu.model, tiles[gpu], gpu.file)
            for index, gpu in enumerate(own)
        ]
    return rows


def can_see_gpus(root: Element, gpus: list[Device]) -> bool:
    """Whether a GPU would have been found. Intel's cards are found only by a back end."""
    kinds = [pci.get("pci_type") for pci in root.walk() if pci.get("type") == "PCIDev"]
    has_intel_card = any(kind.startswith(f"0380 [{INTEL}") for kind in kinds)
    if has_intel_card and all(gpu.vendor != INTEL for gpu in gpus):
        return False
    return bool(kinds or gpus)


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


def _seen_by_backends(devices: list[tuple[Element, Card]]) -> list[Device]:
    """The GPUs that hwloc's back ends saw, each once.

    Back ends may disagree on a card's partitions, and the one that sees the most counts.
    """
    by_card: dict[Card, dict[str, list[Element]]] = {}
    by_backend: dict[tuple[str, str], list[Card]] = {}
    for device, card in devices:
        # A Level Zero device that has sub-devices stands for them.
        if (backend := _backend(device)) and not any(map(_backend, device.children)):
            by_backend.setdefault((_vendor(device, backend, card), backend), []).append(card)
            if card[0]:
                by_card.setdefault(card, {}).setdefault(backend, []).append(device)
    gpus = [
        _partition(card, part, backends)
        for card, backends in by_card.items()
        for part in range(max(map(len, backends.values())))
    ]
    # A device without a PCI address may be one that is known already. It is added only if its back
    # end sees more devices than are known.
    for (vendor, _), cards in by_backend.items():
        excess = len(cards) - sum(vendor == gpu.vendor for gpu in gpus)
        gpus += [Device(vendor, card) for card in cards if not card[0]][: max(excess, 0)]
    return gpus


def _partition(card: Card, part: int, backends: dict[str, list[Element]]) -> Device:
    """One partition of a card.

    ROCm does not number its GPUs by PCI address, so their order is taken from names such as rsmi2.
    """
    gpu = Device(_pci_ids(card[0])[:4], card)
    for device in (views[part] for views in backends.values() if part < len(views)):
        gpu.uuid = gpu.uuid or device.info("NVIDIAUUID")
        if device.info("AMDUUID").strip("0"):
            gpu.uuid = f"GPU-{device.info('AMDUUID'):0>16}"
        if (number := device.get("name").removeprefix("rsmi")).isdecimal():
            gpu.order = int(number)
    return gpu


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
    """The vendor and device ids: '10de:1db1' for the pci_type '0302 [10de:1db1] [10de:1212] a1'."""
    return pci.get("pci_type").partition("[")[2][:9] if pci else ""


def _is_gpu_card(device: Element) -> bool:
    ids = _pci_ids(device)
    return (
        device.get("pci_type").startswith(_GPU_CLASSES)
        and ids.startswith((NVIDIA, AMD))
        and ids not in _CONSOLE_CHIPS
    )


def _address(gpu: Device) -> tuple[bool, int, str]:
    return not gpu.address, len(gpu.address), gpu.address
