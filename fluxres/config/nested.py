"""The resources of a nested instance, which are cut down to its parent's allocation."""

from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.nodes import name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.setops import intersection
from fluxres.model.shape import Shape
from fluxres.model.sources import Merged, Source, known_ranks, overlay


def within_parent(merged: Merged, parent: ResourceSet, size: int, *, rediscover: bool) -> Merged:
    """Keep only what the allocation `parent` has too. It must have this instance's ranks already.

    With `rediscover`, cores and GPUs that the config does not give are left for hwloc to find.
    """
    own = merged.given.select(parent.ranks)
    described = known_ranks(own)
    cut = intersection(own.select(described), parent)
    if empty := described - known_ranks(cut):
        raise InputError(
            f"the configuration gives {name_ranks(empty)} none of the allocation's cores: "
            "leave out `cores`, or use the parent's ids"
        )
    blank = {Shape(): parent.ranks}
    filler = parent._replace(shapes=blank) if rediscover else parent
    given = overlay(own._replace(shapes=blank).updated(cut), filler)
    sizes = rankmap.cross(given.memory, parent.memory)
    given = given._replace(
        memory=rankmap.group((min(filter(None, (a, b))), ranks) for a, b, ranks in sizes),
        starttime=parent.starttime,
        expiration=parent.expiration,
    )
    nodes = merged.given.nodes.select(IdSet.below(size))  # Rank 0 may be outside the allocation.
    given = overlay(ResourceSet(nodes, {Shape(): nodes.ranks}), given)
    sources = (*merged.sources, Source("R", "the parent instance", filler))
    return merged._replace(given=given, sources=sources)
