"""A rank's cores, GPUs and layout. Memory is kept apart, so that more ranks share one shape."""

from typing import NamedTuple

from fluxres.model.idset import EMPTY, IdSet


class Domain(NamedTuple):
    """A socket or a NUMA node: the cores in it, and the GPUs attached to it alone."""

    cores: IdSet
    gpus: IdSet = EMPTY


class Shape(NamedTuple):
    """Logical core and GPU ids, and their layout where a source gave one."""

    cores: IdSet = EMPTY
    gpus: IdSet = EMPTY
    pus: int = 0  # Hardware threads; 0 if unknown.
    sockets: tuple[Domain, ...] = ()
    numa_nodes: tuple[Domain, ...] = ()

    @property
    def has_layout(self) -> bool:
        return bool(self.pus or self.sockets or self.numa_nodes)

    @property
    def has_sound_layout(self) -> bool:
        """Whether the sockets and NUMA nodes name only cores and GPUs that the rank has."""
        domains = (*self.sockets, *self.numa_nodes)
        return all(cores <= self.cores and gpus <= self.gpus for cores, gpus in domains)

    def with_ids(self, cores: IdSet, gpus: IdSet) -> "Shape":
        """Give this shape other cores and GPUs, and keep as much of the layout as still holds."""
        if (cores, gpus) == (self.cores, self.gpus):
            return self
        if not cores or not cores <= self.cores:
            return Shape(cores, gpus)

        def cut(domains: tuple[Domain, ...]) -> tuple[Domain, ...]:
            parts = (Domain(domain.cores & cores, domain.gpus & gpus) for domain in domains)
            return tuple(part for part in parts if part.cores)

        pus_per_core, uneven = divmod(self.pus, len(self.cores))
        pus = self.pus if cores == self.cores else 0 if uneven else pus_per_core * len(cores)
        return Shape(cores, gpus, pus, cut(self.sockets), cut(self.numa_nodes))
