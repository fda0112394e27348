"""Lines of drains merge only where the format cannot tell them apart."""

import io

import pytest

from fluxres.cli.resource import statuslines, stdin
from fluxres.cli.template import Template
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

DRAIN = {"reason": "fan", "timestamp": 1.0, "source": "admin", "userid": 0}


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("reason", {"reason": "disk"}),
        ("source", {"source": "health"}),
        ("user", {"by": "ann"}),
        ("user", {"userid": 54321}),
        ("deadline", {"deadline": 9.0}),
        ("until", {"until": 9.0}),
    ],
)
def test_each_field_of_a_drain_tells_lines_apart(field, change):
    nodes = Nodes.numbered(Hostlist.parse("n[0-2]"))
    drains = enumerate([DRAIN, DRAIN | change, DRAIN])
    lines = [statuslines.Line("drained", True, IdSet([rank]), drain) for rank, drain in drains]

    def hosts(shown):
        template = Template(f"{{{shown}}}", {shown: ""})
        return [row["nodelist"] for row in statuslines.merged(lines, template, nodes)]

    assert hosts(field) == ["n[0,2]", "n1"]
    assert hosts("timestamp") == ["n[0-2]"]


def test_a_saved_response_may_have_a_byte_order_mark():
    assert stdin.read_json(io.StringIO('\ufeff{"online": "0"}'), "stdin") == {"online": "0"}
