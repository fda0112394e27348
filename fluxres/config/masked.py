"""Leaves out the configured GPUs that masks such as CUDA_VISIBLE_DEVICES hide from the brokers."""

import contextlib
from collections.abc import Mapping

from fluxres.config.hwloc import HwlocInput, probe_now
from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.sources import Merged
from fluxres.topology.masks import MASKS, GivenGpus, Gpu


def within_masks(
    merged: Merged, ranks: IdSet, hwloc: HwlocInput, environment: Mapping[str, str]
) -> Merged:
    """Apply the masks in `environment` to `ranks`, whose brokers inherit that environment."""
    shapes = merged.given.shapes
    configured = IdSet.union_of(shape.gpus for shape, held in shapes.items() if held & ranks)
    if not configured or not environment.keys() & MASKS:
        return merged
    gpus: tuple[Gpu, ...] = ()
    # Without a probe, a mask's indices are taken for GPU ids.
    with contextlib.suppress(InputError):
        gpus = probe_now(hwloc.file_for(ranks.first)).gpus
    given = GivenGpus(gpus, environment)
    if not given.cause or configured <= given.ids:
        return merged
    cut = [(s.with_ids(s.cores, s.gpus & given.ids), held & ranks) for s, held in shapes.items()]
    elsewhere = [(shape, held - ranks) for shape, held in shapes.items()]
    warning = f"leaving out GPU {configured - given.ids}: {given.cause} gives this instance " + (
        f"only GPU {given.ids}" if given.ids else "no GPU"
    )
    return merged._replace(
        given=merged.given._replace(shapes=rankmap.group(cut + elsewhere)),
        warnings=(*merged.warnings, warning),
    )
