"""The variables, such as CUDA_VISIBLE_DEVICES, by which a process is given some of a node's GPUs.

A broker reads them to learn which GPUs are its own, and writes them for each task. A mask replaces
the one that a process inherited, so a task's mask must name the devices as the driver does.
There is no I/O here.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from fluxres.model.errors import InputError, brief
from fluxres.model.idset import IdSet
from fluxres.topology.gpus import AMD, INTEL, NVIDIA

CUDA, ROCR, HIP = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
ORDINAL, ZE = "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"
MASKS = (ROCR, CUDA, HIP, ORDINAL, ZE)

_CUDA_ORDER, _ZE_HIERARCHY = "CUDA_DEVICE_ORDER", "ZE_FLAT_DEVICE_HIERARCHY"
_MASKS_OF = {NVIDIA: (CUDA,), AMD: (ROCR, HIP, ORDINAL), INTEL: (ZE,)}
_NONE = "-1"  # An empty mask means every GPU to some runtimes.
_MOST_GPUS = 1024  # Bounds the indices in a mask where the hardware is unknown.


class Gpu(NamedTuple):
    """One device, as its vendor's driver lists it."""

    id: int | None  # None for built-in graphics, which only take up a place in the driver's list.
    vendor: str  # Its PCI vendor id; empty if unknown.
    name: str  # What its vendor's mask calls it: an index, or a UUID.
    uuid: str = ""
    model: str = ""
    tile: str = ""  # Intel's CARD.TILE, or CARD for a whole card.
    file: str = ""  # The device file that it is opened by, if that is known.


def masks_in(environment: Mapping[str, str]) -> dict[str, str]:
    """The masks, and the variables that say how to read them."""
    names = (*MASKS, _CUDA_ORDER, _ZE_HIERARCHY)
    found = {name: environment[name].strip() for name in names if name in environment}
    if found.get(ZE) in ("", "default"):
        del found[ZE]
    return found


def without_files(gpus: Sequence[Gpu], hidden: Collection[str]) -> list[Gpu]:
    """The GPUs as CUDA and ROCm list them for a process that cannot open these device files."""
    left, counts = [], dict[str, int]()
    for gpu in gpus:
        if gpu.file not in hidden:
            index = counts[gpu.vendor] = counts.get(gpu.vendor, -1) + 1
            left.append(gpu._replace(name=str(index)) if gpu.file else gpu)
    return left


class GivenGpus:
    """The GPUs that an environment leaves to a broker. Each keeps the id that it has on the node.

    `gpus` is all that a probe found. Where it found none, ids are taken for the driver's indices.
    """

    def __init__(self, gpus: Sequence[Gpu], environment: Mapping[str, str]) -> None:
        self.gpus, self.masks = tuple(gpus), masks_in(environment)
        self._vendors = {gpu.vendor for gpu in gpus if gpu.id is not None}
        read = {name for vendor in self._vendors for name in _MASKS_OF.get(vendor, ())}
        read |= {CUDA} if AMD in self._vendors else set()
        self._in_force = [n for n in MASKS if n in self.masks and (n in read or not gpus)]
        self._cuda_order = "PCI_BUS_ID"
        if gpus:
            given = [*self._amd(), *self._intel(), *self._nvidia()]
            given += [gpu for gpu in gpus if gpu.vendor not in _MASKS_OF]
        else:
            given = self._undiscovered()
        self._by_id = {gpu.id: gpu for gpu in given if gpu.id is not None}

    @property
    def ids(self) -> IdSet:
        return IdSet(self._by_id)

    @property
    def placed_ids(self) -> IdSet:
        """The ids of the GPUs whose card is known, and with it their socket and NUMA node."""
        return IdSet(id_ for id_, gpu in self._by_id.items() if gpu.tile)

    @property
    def cause(self) -> str:
        """The masks in force, as one would type them. Empty if there is none."""
        return " ".join(f"{name}={brief(self.masks[name])}" for name in self._in_force)

    def files_of_others(self, ids: IdSet) -> list[str]:
        """The device files to hide from a job with these GPUs.

        There are none if a mask is in force, since it may name devices in ways of its own.
        """
        if self._in_force:
            return []
        own = {gpu.file for gpu in self.gpus if gpu.id is None or gpu.id in ids}
        return sorted({gpu.file for gpu in self.gpus} - own - {""})

    def _of(self, vendor: str) -> list[Gpu]:
        return [gpu for gpu in self.gpus if gpu.vendor == vendor]

    def _nvidia(self) -> list[Gpu]:
        gpus = self._of(NVIDIA)
        if not gpus or CUDA not in self.masks:
            return gpus
        if len({gpu.model for gpu in gpus}) > 1:
            # CUDA puts faster models first, and only CUDA knows which those are. So tasks must
            # count in the order in which the broker's mask was written.
            self._cuda_order = self.masks.get(_CUDA_ORDER, "FASTEST_FIRST")
        taken = {gpu.id for gpu in self.gpus if gpu.vendor != NVIDIA}
        return _numbered(_select(gpus, self.masks[CUDA]), taken)

    def _amd(self) -> list[Gpu]:
        """The AMD GPUs that the masks leave.

        ROCm's own mask applies first. HIP and OpenCL then count within what it leaves.
        """
        gpus = sorted(self._of(AMD), key=lambda gpu: int(gpu.name))
        outer = self.masks.get(ROCR)
        left = gpus if outer is None else _select(gpus, outer)
        given = left
        for name in (HIP if HIP in self.masks else CUDA, ORDINAL):
            # Slurm may write one list into every variable. That is one grant, not two nested ones.
            if name in self.masks and self.masks[name] != outer:
                inner = _select(left, self.masks[name])
                given = [gpu for gpu in given if gpu.id in {chosen.id for chosen in inner}]
        return [gpu for gpu in given if gpu.vendor == AMD]

    def _intel(self) -> list[Gpu]:
        """The Intel GPUs that the mask leaves. Level Zero skips entries that it does not know."""
        gpus = self._of(INTEL)
        if ZE not in self.masks:
            return gpus
        entries = set(_entries(self.masks[ZE]))
        if self.masks.get(_ZE_HIERARCHY) == "COMPOSITE":
            return [gpu for gpu in gpus if entries & {gpu.tile, gpu.tile.partition(".")[0]}]
        return [gpu for gpu in gpus if entries & {gpu.name, gpu.tile if "." in gpu.tile else None}]

    def _undiscovered(self) -> list[Gpu]:
        """The GPUs of a node where the probe found none.

        The first mask that names any device is taken to be that of the node's vendor.
        """
        possible = [
            Gpu(index, "", str(index)) for index in range(_MOST_GPUS * bool(self._in_force))
        ]
        for name in self._in_force:
            if chosen := _select(possible, self.masks[name]):
                return _numbered(chosen, set())
        return []

    def task_environment(self, ids: IdSet, environment: Mapping[str, str]) -> dict[str, str]:
        """The variables that give a task exactly these GPUs.

        `environment` is the job's. The caller must drop its MASKS, which meant other devices.
        """
        if self._in_force and (foreign := ids - self.ids):
            raise InputError(
                f"GPU {foreign} is outside this broker's {self.cause}: "
                "configure only the GPUs that the broker is given"
            )
        variables = {_CUDA_ORDER: self._cuda_order}
        if not ids:
            return variables | dict.fromkeys(MASKS, _NONE)
        gpus = [self._by_id.get(id_) or Gpu(id_, "", str(id_)) for id_ in ids]
        nvidia, amd, intel = ([g for g in gpus if g.vendor == vendor] for vendor in _MASKS_OF)
        if not (nvidia or amd or intel):  # HIP reads CUDA's mask too.
            return variables | dict.fromkeys((CUDA, ORDINAL, ZE), _mask(g.name for g in gpus))
        for vendor in self._vendors:
            variables |= dict.fromkeys(_MASKS_OF.get(vendor, ()), _NONE)
        variables[CUDA] = _mask(gpu.name for gpu in nvidia)
        if amd:
            variables[ROCR] = _mask(gpu.name for gpu in amd)
            inner = (HIP, ORDINAL) if NVIDIA in self._vendors else (HIP, ORDINAL, CUDA)
            variables |= dict.fromkeys(inner, _mask(map(str, range(len(amd)))))
        if intel:
            hierarchy = environment.get(_ZE_HIERARCHY, "FLAT")
            variables[ZE] = _mask(g.tile if hierarchy == "COMPOSITE" else g.name for g in intel)
            variables |= {_ZE_HIERARCHY: hierarchy, "ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1"}
            if self._vendors == {INTEL}:  # For scripts that count a task's GPUs there.
                variables[CUDA] = _mask(gpu.name for gpu in intel)
        return variables


def _entries(mask: str) -> list[str]:
    return [entry.strip() for entry in mask.split(",")]


def _mask(names: Iterable[str]) -> str:
    return ",".join(names) or _NONE


def _select(gpus: Sequence[Gpu], mask: str) -> list[Gpu]:
    """What CUDA and ROCm make of a mask: its devices in order, up to the first invalid entry.

    A MIG instance, or a UUID that cannot be looked up, is a device without an id or a place.
    """
    chosen: dict[Gpu, None] = {}
    for entry in _entries(mask):
        is_uuid = entry.upper().startswith("GPU-")
        matches = [gpu for gpu in gpus if is_uuid and gpu.uuid.upper().startswith(entry.upper())]
        if entry.isdecimal() and len(entry) < 9 and int(entry) < len(gpus):
            chosen[gpus[int(entry)]] = None
        elif len(matches) == 1:
            is_nvidia = matches[0].vendor == NVIDIA  # A UUID holds in any CUDA_DEVICE_ORDER.
            if all(gpu.id != matches[0].id for gpu in chosen):
                chosen[matches[0]._replace(name=entry) if is_nvidia else matches[0]] = None
        elif entry.startswith("MIG-") or (is_uuid and not all(gpu.uuid for gpu in gpus)):
            chosen[Gpu(None, NVIDIA, entry)] = None
        else:
            break
    return list(chosen)


def _numbered(gpus: list[Gpu], taken: set[int | None]) -> list[Gpu]:
    """Devices that are known only by name get the lowest ids that are free."""
    taken = taken | {gpu.id for gpu in gpus}
    free = (id_ for id_ in range(len(taken) + len(gpus)) if id_ not in taken)
    return [gpu._replace(id=next(free)) if gpu.id is None else gpu for gpu in gpus]
