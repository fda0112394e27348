"""The `by_rank` format, which counts the cores, GPUs and memory of each group of equal ranks."""

from typing import Any

from fluxres.model import rankmap
from fluxres.model.resources import ResourceSet


def encode_by_rank(resources: ResourceSet) -> dict[str, dict[str, Any]]:
    rows = []
    for shape, memory, ranks in rankmap.cross(resources.shapes, resources.memory):
        assert shape is not None, "every rank has a shape"
        row = {
            "Core": len(shape.cores),
            "PU": shape.pus or None,
            "GPU": len(shape.gpus),
            "NUMANode": len(shape.numa_nodes) or None,
            "Package": len(shape.sockets) or None,
            "memory": memory,
            "coreids": str(shape.cores),
        }
        rows.append((tuple(item for item in row.items() if item[1] is not None), ranks))
    return {str(ranks): dict(row) for row, ranks in rankmap.group(rows).items()}
