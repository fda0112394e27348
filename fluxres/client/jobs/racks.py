"""Lets a constraint name a rack, or any other group of the graph, as if it were a property."""

import errno

from fluxres.client.blocking import Client
from fluxres.model.constraint import Constraint, decode_constraint
from fluxres.model.document import Field
from fluxres.model.hostlist import Hostlist
from fluxres.wire.message import Json

_LOGICAL = ("and", "or", "not")


def resolve_groups(client: Client, constraints: Json) -> Json:
    """Put the hosts of each group in place of its name, which no scheduler would know."""
    constraint = decode_constraint(Field(constraints))
    if not (names := _properties(constraint)):
        return constraints
    try:
        groups = client.rpc("resource.groups", {"names": sorted(names)})["groups"]
    except OSError as error:
        if error.errno != errno.ENOSYS:  # Without the service, the names stay properties.
            raise
        return constraints
    return _resolved(constraint, groups).to_json() if groups else constraints


def _properties(constraint: Constraint) -> set[str]:
    if constraint.operator in _LOGICAL:
        return set().union(*map(_properties, constraint.values))
    names = constraint.values if constraint.operator == "properties" else ()
    return {name.removeprefix("^") for name in names}


def _resolved(constraint: Constraint, groups: Json) -> Constraint:
    if constraint.operator in _LOGICAL:
        return constraint._replace(values=tuple(_resolved(c, groups) for c in constraint.values))
    if not _properties(constraint) & groups.keys():
        return constraint
    parts = []
    for name in constraint.values:
        if group := groups.get(name.removeprefix("^")):
            hosts = Constraint("hostlist", (Hostlist.parse(group["nodelist"]),))
            parts.append(Constraint("not", (hosts,)) if name.startswith("^") else hosts)
        else:
            parts.append(Constraint("properties", (name,)))
    return parts[0] if len(parts) == 1 else Constraint("and", tuple(parts))
