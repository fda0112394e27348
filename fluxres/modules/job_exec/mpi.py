"""What a job's shells offer its tasks for MPI."""

import json
import os
from collections.abc import Mapping, Sequence

from fluxres.model.jobspec import Jobspec
from fluxres.model.taskmap import process_mapping, task_map
from fluxres.modules.job_exec.placement import NodePart, Placement
from fluxres.shell.plan import MpiPlan

# Open MPI 4 takes FLUX_JOB_ID to mean that Flux's libpmi is there, and crashes without it.
_WITHOUT_LIBPMI = {"OMPI_MCA_pmix_flux_priority": "0", "OMPI_MCA_schizo": "^flux"}
_FLUX_RC = os.path.join(os.path.dirname(__file__), "flux_rc")


def plan_mpi(spec: Jobspec, placement: Placement, parts: Sequence[NodePart]) -> MpiPlan | None:
    """For the shell that runs `parts`. A single task needs nothing: any MPI can start alone."""
    options = spec.options.mpi
    if options.pmi == "off" or (placement.size == 1 and not options.pmi):
        return None
    blocks, hosts = placement.task_map, placement.hosts
    if len(parts) > 1:  # Under --simulate, all tasks are on one machine.
        blocks, hosts = task_map([placement.size]), [parts[0].host]
    values = {
        "PMI_process_mapping": process_mapping(blocks),
        "flux.taskmap": json.dumps({"version": 1, "map": blocks}, separators=(",", ":")),
    }
    has_pmix = options.pmi == "pmix" or not _starts_an_instance(spec)
    values = values if options.has_map else {}
    return MpiPlan(parts[0].number, hosts, blocks, options.fanout, values, has_pmix)


def mpi_variables(
    spec: Jobspec, plan: MpiPlan | None, environment: Mapping[str, str]
) -> dict[str, str]:
    """A task may start stock Flux, whose jobs do have libpmi. `flux_rc` undoes these for them."""
    if (plan and plan.pmix) or _starts_an_instance(spec):
        return {}
    folders = environment.get("FLUX_SHELL_RC_PATH", "").split(":")
    path = ":".join([_FLUX_RC, *(folder for folder in folders if folder not in ("", _FLUX_RC))])
    return _WITHOUT_LIBPMI | {"FLUX_SHELL_RC_PATH": path}


def _starts_an_instance(spec: Jobspec) -> bool:
    program, *words = spec.command[:2]
    is_flux = words in (["start"], ["broker"]) and os.path.basename(program) == "flux"
    return spec.options.mpi.is_instance or is_flux
