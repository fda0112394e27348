"""Compares what a rank should have with what hwloc found."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fluxres.model.errors import quote
from fluxres.model.idset import IdSet
from fluxres.model.nodes import is_same_host
from fluxres.model.shape import Shape
from fluxres.model.size import format_size

DEFAULT_TOLERANCE = 0.05

_DRAINS_FOR_MISSING = ("strict", "allow-extra")
_DRAINS_FOR_EXTRA = ("strict", "allow-missing")


class Policy(NamedTuple):
    """What to compare. Each mode is strict, allow-extra, allow-missing or ignore."""

    core: str
    gpu: str
    memory: str
    tolerance: float = DEFAULT_TOLERANCE  # The share by which memory may differ.
    hostname: str = "ignore"  # As in Flux, only strict compares names.
    only_visible_gpus: bool = False  # Whether GPUs are compared only where hwloc can see GPUs.

    @classmethod
    def implicit(cls, tolerance: float) -> "Policy":
        """For a system instance whose config does not say how to verify."""
        return cls("allow-extra", "allow-extra", "allow-extra", tolerance, only_visible_gpus=True)

    @classmethod
    def from_table(cls, table: Mapping[str, str], tolerance: float) -> "Policy":
        default = table.get("default", "strict")
        # A site often offers less memory than a node has, so more is no fault unless it says so.
        memory = {"strict": "allow-extra", "allow-missing": "ignore"}.get(default, default)
        modes = table.get("core", default), table.get("gpu", default), table.get("memory", memory)
        # `default` does not cover names: a rank that was named by `--host` or by a source is meant
        # to differ from its machine, and any other rank has its machine's name already.
        return cls(*modes, tolerance, table.get("hostname", "ignore"))

    @property
    def compares_anything(self) -> bool:
        return self.hostname == "strict" or {self.core, self.gpu, self.memory} != {"ignore"}

    def fault(
        self,
        expected: Shape,
        expected_bytes: int | None,
        found: Shape,
        found_bytes: int,
        *,
        can_see_gpus: bool = True,
    ) -> str:
        """The reason to drain the rank, or an empty string."""
        gpu_mode = "ignore" if self.only_visible_gpus and not can_see_gpus else self.gpu
        faults = [
            *_compare("core", self.core, expected.cores, found.cores),
            *_compare("gpu", gpu_mode, expected.gpus, found.gpus),
        ]
        if expected_bytes and abs(found_bytes - expected_bytes) > expected_bytes * self.tolerance:
            is_less = found_bytes < expected_bytes
            if self.memory in (_DRAINS_FOR_MISSING if is_less else _DRAINS_FOR_EXTRA):
                word = "missing" if is_less else "extra"
                faults.append(f"{word} memory: {_sizes(found_bytes, expected_bytes)}")
        return "; ".join(faults)


def hostname_fault(expected: str, found: str) -> str:
    """The reason to drain a rank for its host name, or an empty string."""
    if is_same_host(expected, found):
        return ""
    return f"got hostname {quote(found)}, expected {quote(expected)}"


def _sizes(found_bytes: int, expected_bytes: int) -> str:
    found, expected = format_size(found_bytes), format_size(expected_bytes)
    if found == expected:
        found, expected = f"{found_bytes}B", f"{expected_bytes}B"
    return f"found {found}, expected {expected}"


def _compare(name: str, mode: str, expected: IdSet, found: IdSet) -> Iterator[str]:
    for word, modes, ids in [
        ("missing", _DRAINS_FOR_MISSING, expected - found),
        ("extra", _DRAINS_FOR_EXTRA, found - expected),
    ]:
        if mode in modes and ids:
            yield f"{word} {ids.labelled(name)}"
