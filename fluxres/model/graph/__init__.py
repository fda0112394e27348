"""The resource graph: what JGF (RFC 40) says beyond a resource set. No file here imports
networkx until a graph is queried."""

from fluxres.model.graph.export import to_networkx
from fluxres.model.graph.read import (
    Document,
    decode_document,
    decode_jgf,
    read_document,
    read_jgf,
    read_r,
)
from fluxres.model.graph.tree import draw_tree
from fluxres.model.graph.under import ranks_under
from fluxres.model.graph.values import Graph
from fluxres.model.graph.write import jgf_pieces, write_jgf

__all__ = [
    "Document",
    "Graph",
    "decode_document",
    "decode_jgf",
    "draw_tree",
    "jgf_pieces",
    "ranks_under",
    "read_document",
    "read_jgf",
    "read_r",
    "to_networkx",
    "write_jgf",
]
