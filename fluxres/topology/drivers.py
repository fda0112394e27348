"""Which GPUs the kernel's drivers let this process use.

The PCI bus shows every card, even where a container or a device cgroup keeps us from it. CUDA and
ROCm skip the cards whose device files they cannot open, and number the rest from 0.
"""

import os


class Drivers:
    """Reads /proc, /sys and /dev below `root`. It opens no device, since that wakes the GPU."""

    def __init__(self, root: str) -> None:
        self._root = root

    def nvidia_uuid(self, address: str) -> str | None:
        """The UUID of the card at a PCI address.

        It is empty if it is unknown, and None if CUDA cannot use the card.
        """
        facts = self._table(f"proc/driver/nvidia/gpus/{address}/information", ":")
        if facts.get("GPU Excluded") == "Yes":
            return None
        uuid = facts.get("GPU UUID", "")
        # Until its first use, the driver may have no device files. CUDA then has them made.
        is_unused = not self._exists("dev/nvidiactl") and self._exists("usr/bin/nvidia-modprobe")
        if is_unused or self._may_use(f"dev/nvidia{facts.get('Device Minor')}"):
            return "" if "?" in uuid else uuid
        return None

    def nvidia_file(self, address: str) -> str:
        """The card's device file, or "" if it has none yet."""
        facts = self._table(f"proc/driver/nvidia/gpus/{address}/information", ":")
        path = f"dev/nvidia{facts.get('Device Minor')}"
        return os.path.join(self._root, path) if self._exists(path) else ""

    def amd_gpus(self) -> list[tuple[str, str, str]] | None:
        """The PCI address, UUID and device file of each GPU or partition, in ROCm's order.

        None if the driver for computing, amdkfd, is not there to ask.
        """
        folder = "sys/class/kfd/kfd/topology/nodes"
        try:
            nodes = sorted(map(int, os.listdir(os.path.join(self._root, folder))))
        except OSError:
            return None
        found = []
        for node in nodes if self._may_use("dev/kfd") else ():
            facts = self._table(f"{folder}/{node}/properties", " ")
            render_file = f"dev/dri/renderD{facts.get('drm_render_minor')}"
            if int(facts.get("simd_count", 0)) and self._may_use(render_file):
                domain, place = int(facts.get("domain", 0)), int(facts["location_id"])
                address = f"{domain:04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"
                unique_id = int(facts.get("unique_id", 0))
                uuid = f"GPU-{unique_id:016x}" if unique_id else ""
                found.append((address, uuid, os.path.join(self._root, render_file)))
        return found

    def _exists(self, path: str) -> bool:
        return os.path.exists(os.path.join(self._root, path))

    def _may_use(self, path: str) -> bool:
        """The kernel asks the device cgroup in access(2) as it does in open(2)."""
        return os.access(os.path.join(self._root, path), os.R_OK | os.W_OK)

    def _table(self, path: str, separator: str) -> dict[str, str]:
        """Read a file of keys and values.

        An unreadable file, which is how amdkfd hides a GPU, has none.
        """
        try:
            with open(os.path.join(self._root, path), errors="replace") as file:
                pairs = [line.partition(separator) for line in file]
        except OSError:
            return {}
        return {key.strip(): value.strip() for key, _, value in pairs}


def drivers_here() -> Drivers | None:
    """This machine's drivers, or None if hwloc's variables describe another machine."""
    if root := os.environ.get("HWLOC_FSROOT"):
        return Drivers(root)
    is_described = os.environ.get("HWLOC_XMLFILE") or os.environ.get("HWLOC_SYNTHETIC")
    return None if is_described else Drivers("/")
