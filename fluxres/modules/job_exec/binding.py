"""The CPUs and GPUs of each task on one node, as the kernel and the drivers name them."""

from collections.abc import Mapping, Sequence

from fluxres.model.allocation import Share
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.shell_options import ShellOptions
from fluxres.modules.job_exec.placement import NodePart
from fluxres.topology.masks import GivenGpus, without_files


class Binding:
    """A task is named by its part and its `index` there. The tasks of `brokers` are not bound."""

    def __init__(
        self,
        options: ShellOptions,
        cpus_of_core: Sequence[Sequence[int]],
        gpus: GivenGpus,
        environment: Mapping[str, str],
        brokers: bool,
    ) -> None:
        self.confined_cpus: Sequence[int] = ()
        self.other_gpus: Sequence[str] = ()  # Their device files.
        self._options, self._environment, self._brokers = options, environment, brokers
        self._cpus_of_core, self._gpus = cpus_of_core, gpus

    def confine(self, share: Share) -> None:
        self.confined_cpus = self._cpus_of(share.cores)
        self.other_gpus = self._gpus.files_of_others(share.gpus)

    def _cpus_of(self, cores: IdSet) -> list[int]:
        """Configured cores that this machine lacks are not bound."""
        known = self._cpus_of_core
        return [cpu for core in cores if core < len(known) for cpu in known[core]]

    def cpus(self, part: NodePart, index: int) -> list[int]:
        """Empty for no binding."""
        affinity, cpu_map = self._options.cpu_affinity, self._options.cpu_map
        if self._brokers or affinity == "off":
            return []
        if not cpu_map:
            return self._cpus_of(
                (part.tasks[index] if affinity == "per-task" else part.share).cores
            )
        usable = IdSet(self.confined_cpus or (c for cpus in self._cpus_of_core for c in cpus))
        if not (wanted := cpu_map[index % len(cpu_map)]) <= usable:
            raise InputError(f"cpu-affinity names CPUs {wanted}, and the job may use {usable}")
        return list(wanted)

    def masks(self, part: NodePart, index: int) -> Mapping[str, str]:
        return self._masks(self._gpus, part, index)

    def masks_if_confined(self, part: NodePart, index: int) -> Mapping[str, str]:
        if not self.other_gpus:
            return {}
        left = without_files(self._gpus.gpus, self.other_gpus)
        return self._masks(GivenGpus(left, self._gpus.masks), part, index)

    def _masks(self, given: GivenGpus, part: NodePart, index: int) -> Mapping[str, str]:
        affinity, gpu_map = self._options.gpu_affinity, self._options.gpu_map
        if affinity == "off":
            return given.masks  # The task sees what its broker does.
        ids = (part.tasks[index] if affinity == "per-task" else part.share).gpus
        if gpu_map and not (ids := gpu_map[index % len(gpu_map)]) <= part.share.gpus:
            own = part.share.gpus or "none"
            raise InputError(f"gpu-affinity names GPUs {ids}, and the job has {own} there")
        return given.task_environment(ids, self._environment)
