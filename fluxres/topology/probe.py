"""Asks hwloc what a node has. libhwloc runs in a child, since GPU drivers leak, hang and crash."""

import importlib.util
import marshal
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import fluxres
from fluxres.model.errors import brief, inert
from fluxres.model.idset import IdSet
from fluxres.model.shape import Domain, Shape
from fluxres.process.run import run_command
from fluxres.topology.errors import XML_ADVICE, ProbeError
from fluxres.topology.masks import MASKS, GivenGpus, Gpu

__all__ = ["ProbeError", "Topology", "probe"]

MAX_ANSWER_BYTES = 32 * 2**20

_MAX_STDERR_CHARS = 200
# From these words on, hwloc blames its parser, whatever the cause was.
_HWLOC_BOILERPLATE = "Failed to parse XML input"
_BUNDLED_LIBRARIES = ("cmeel.prefix/lib/libhwloc.so.15", "cmeel.prefix/lib64/libhwloc.so.15")
_MACHINE_ADVICE = "see what `lstopo` does here; HWLOC_COMPONENTS=-NAME turns off a faulty back end"
_BOOTSTRAP = (
    "import sys; sys.path += sys.argv[1:3]; "
    "from fluxres.topology.child import main; main(*sys.argv[3:])"
)


class Topology(NamedTuple):
    shape: Shape
    memory_bytes: int
    xml: str  # hwloc's export, without the names of the host and of the process.
    gpus: tuple[Gpu, ...] = ()  # Every GPU that the drivers list, masked or not.
    can_see_gpus: bool = True  # Whether a GPU would have been found, had there been one.

    def masked(self, environment: Mapping[str, str]) -> "Topology":
        """Keep only the GPUs that variables such as CUDA_VISIBLE_DEVICES leave to a process."""
        if not self.gpus:
            return self
        given = GivenGpus(self.gpus, environment)
        shape = self.shape.with_ids(self.shape.cores, given.placed_ids)
        return self._replace(shape=shape._replace(gpus=given.ids))


async def probe(xml_path: str | None, *, restrict: bool = True, timeout_s: float) -> Topology:
    """Read the topology in an XML file, or else this machine's.

    With `restrict`, this machine has only the CPUs to which the caller is bound. A file is never
    restricted.
    """
    try:
        answer = await _ask_child(xml_path, restrict, timeout_s)
    except ProbeError as error:
        action = "probe this machine" if xml_path is None else f"use hwloc XML {xml_path}"
        raise ProbeError(inert(f"cannot {action}: {error}")) from None
    sockets, numa_nodes = (
        tuple(Domain(IdSet(cores), IdSet(gpus)) for cores, gpus in answer[key])
        for key in ("sockets", "numa_nodes")
    )
    cores, gpus = IdSet.below(answer["cores"]), IdSet.below(answer["gpus"])
    shape = Shape(cores, gpus, answer["pus"], sockets, numa_nodes)
    devices = tuple(map(Gpu._make, answer["devices"]))
    return Topology(shape, answer["memory_bytes"], answer["xml"], devices, answer["can_see_gpus"])


async def _ask_child(xml_path: str | None, restrict: bool, timeout_s: float) -> dict[str, Any]:
    advice = _MACHINE_ADVICE if xml_path is None else XML_ADVICE
    hidden = ("PYTHONPATH", *MASKS)  # Some back ends obey the masks, and others do not.
    try:
        outcome = await run_command(
            _command(xml_path, restrict),
            timeout_s=timeout_s,
            env=dict.fromkeys(hidden),
            max_output_bytes=MAX_ANSWER_BYTES,
            watchdog=False,
        )
    except OSError as error:
        raise ProbeError(
            f"{sys.executable} did not start ({error.strerror}): "
            "check it, and the limits on processes and open files"
        ) from None
    if outcome.truncated:
        limit = f"{MAX_ANSWER_BYTES >> 20} MiB"
        raise ProbeError(f"hwloc's answer is larger than the limit, {limit}: {advice}")
    if outcome.status is None:
        raise ProbeError(f"hwloc gave no answer in {timeout_s:g} s: {advice}")
    said = _stderr_summary(outcome.stderr[-4096:])
    if outcome.status < 0:
        cause = signal.strsignal(-outcome.status)
        raise ProbeError(f"hwloc died of signal {-outcome.status}, {cause}: {advice}{said}")
    if outcome.status or not outcome.stdout:
        raise ProbeError(f"hwloc exited with status {outcome.status} and no answer: {advice}{said}")
    answer: dict[str, Any] = marshal.loads(outcome.stdout)
    if "error" in answer:
        raise ProbeError(answer["error"] + said)
    return answer


def _command(xml_path: str | None, restrict: bool) -> list[str]:
    """The child's command line.

    The child can import the standard library, this package and cffi, but nothing from the current
    folder.
    """
    backend = importlib.util.find_spec("_cffi_backend")
    if not backend or not backend.origin:
        raise ProbeError("cffi is not installed: run `pip install cffi`")
    folders = (Path(fluxres.__file__).parent.parent, Path(backend.origin).parent)
    candidates = (os.path.join(f, name) for f in sys.path if f for name in _BUNDLED_LIBRARIES)
    bundled = next(filter(os.path.isfile, candidates), "")
    source = "file" if xml_path is not None else "binding" if restrict else "machine"
    flags = "-SPB" if sys.dont_write_bytecode else "-SP"
    arguments = (*folders, os.getpid(), bundled, source, xml_path or "")
    return [sys.executable, flags, "-c", _BOOTSTRAP, *map(str, arguments)]


def _stderr_summary(stderr: bytes) -> str:
    """The last two lines of the child's stderr, for a message.

    Both hwloc and a Python traceback name the cause there.
    """
    text = stderr.decode(errors="replace").partition(_HWLOC_BOILERPLATE)[0]
    lines = (line.strip("*^ ") for line in text.splitlines())
    words = "; ".join([line for line in lines if line][-2:])
    return f" (it said: {brief(words, _MAX_STDERR_CHARS)})" if words else ""
