"""The variables that tell a process which job it is in, and which must not reach another job."""

import re
from collections.abc import Mapping

_OF_A_JOB = re.compile(
    r"""
      FLUX(RES)?_(JOB|TASK)_\w+ | FLUX_(KVS_NAMESPACE|ENCLOSING_ID|PMI_LIBRARY_PATH)
    | SLURM(?!_CONF)D?_\w+ | PBS_(JOBID|JOBNAME|NODEFILE|NODENUM|TASKNUM|VNODENUM|ENVIRONMENT)
    | LSB_\w+ | PALS_\w+
    | PMI_\w+ | PMIX_(?!MCA_)\w+ | MPI_LOCAL(NRANKS|RANKID)
    | OMPI_(COMM_WORLD_\w+|UNIVERSE_SIZE|APP_CTX_NUM_PROCS|NUM_APP_CTX|FIRST_RANKS)
    | OMPI_MCA_(orte_\w+|ess\w*|schizo|pmix_flux_priority|\w+_backing_directory)
    | (CUDA|ROCR|HIP)_VISIBLE_DEVICES | GPU_DEVICE_ORDINAL | ZE_AFFINITY_MASK
    """,
    re.VERBOSE,
)


def without_enclosing_job(environment: Mapping[str, str]) -> dict[str, str]:
    """Leaves out what a resource manager or an MPI launcher said of the submitter's own job."""
    return {name: value for name, value in environment.items() if not _OF_A_JOB.fullmatch(name)}
