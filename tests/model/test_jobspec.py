import pytest

from fluxres.model import InputError
from fluxres.model.constraint import parse_query
from fluxres.model.jobspec import Demand, Jobspec, decode_jobspec, encode_jobspec


def document(nodes=0, slots=1, count=None, command=("app",), system=None, **inside):
    resources = [{"type": kind, "count": n} for kind, n in inside.items()]
    top = {"type": "slot", "count": slots, "label": "default", "with": resources}
    task = {"command": list(command), "slot": "default", "count": count or {"per_slot": 1}}
    usual = {"duration": 3600.0, "cwd": "/home/flux", "environment": {"HOME": "/home/flux"}}
    return {
        "version": 1,
        "resources": [{"type": "node", "count": nodes, "with": [top]} if nodes else top],
        "tasks": [task],
        "attributes": {"system": usual | (system or {})},
    }


@pytest.mark.parametrize(
    ("given", "demand"),
    [
        (document(nodes=4, core=2), Demand(4, 2, nodes=4)),
        (document(nodes=4, core=1), Demand(4, nodes=4)),
        (document(slots=10, core=2), Demand(10, 2)),
        (document(slots=10, core=2, gpu=1), Demand(10, 2, 1)),
        (document(nodes=4, slots=4, core=1, gpu=1), Demand(16, 1, 1, nodes=4)),
    ],
)
def test_the_examples_of_rfc_25(given, demand):
    home = "/home/flux"
    expected = Jobspec(demand, ("app",), demand.slots, 3600, home, {"HOME": home})
    assert decode_jobspec(given) == expected


def test_every_field_survives_the_round_trip():
    demand = Demand(6, 2, 1, 2**30, 3, True, parse_query("fast -host:n[1-2]"))
    spec = Jobspec(demand, ("a", "\udcff"), 5, 1.5, "/", {"A": ""}, "name", "{id}.out", True)
    assert decode_jobspec(encode_jobspec(spec)) == spec


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        (document(core=1) | {"version": 2}, "only version 1"),
        (document(core=1) | {"tasks": []}, "exactly one item"),
        (document(gpu=1), "a slot needs cores"),
        (document(core=1, memory=1), "a slot takes 'core' once"),
        (document(core=0), "out of range"),
        (document(nodes=4, core=1, count={"total": 5}), "to the 4 slots"),
        (document(core=1, command=[]), "name a program"),
        (document(core=1, command=["a\0"]), "a NUL"),
        (document(core=1, command=["\ud800"]), "half a surrogate"),
        (document(core=1, system={"environment": {"A=B": ""}}), "variable's name"),
        (document(core=1, system={"duration": -1}), "duration"),
    ],
)
def test_faults_are_named(given, fault):
    with pytest.raises(InputError, match=fault):
        decode_jobspec(given)
