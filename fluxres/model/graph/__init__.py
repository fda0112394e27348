"""The resource graph: what JGF (RFC 40) says beyond a resource set, such as racks and PDUs.

To read a file, `read` streams it through `jsonstream` into a `table`. `forest` sorts its edges into
trees, and `assemble` makes a resource set and a `Graph` of them. To write one, `walk` picks the
vertices, `render` makes their text, and `write` joins it into documents.

Each name here is imported on first use, so that a command that only draws a tree does not load the
reader.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fluxres.model.graph.draw import draw_tree as draw_tree
    from fluxres.model.graph.lookup import ranks_under as ranks_under
    from fluxres.model.graph.read import Document as Document
    from fluxres.model.graph.read import decode_document as decode_document
    from fluxres.model.graph.read import decode_jgf as decode_jgf
    from fluxres.model.graph.read import read_document as read_document
    from fluxres.model.graph.read import read_documents as read_documents
    from fluxres.model.graph.read import read_jgf as read_jgf
    from fluxres.model.graph.values import Graph as Graph
    from fluxres.model.graph.write import jgf_pieces as jgf_pieces
    from fluxres.model.graph.write import to_networkx as to_networkx
    from fluxres.model.graph.write import write_jgf as write_jgf
else:
    _NAMES = {
        "read": "Document decode_document decode_jgf read_document read_documents read_jgf",
        "draw": "draw_tree",
        "lookup": "ranks_under",
        "values": "Graph",
        "write": "jgf_pieces to_networkx write_jgf",
    }
    __all__ = [name for names in _NAMES.values() for name in names.split()]

    def __getattr__(name: str) -> object:
        for file, names in _NAMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{file}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
