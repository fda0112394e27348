import pytest

from fluxres.model import Hostlist, IdSet, InputError, ResourceSet, Shape
from fluxres.model.constraint import MAX_DEPTH, MAX_TERMS, decode_constraint, parse_query
from fluxres.model.document import Field
from fluxres.model.nodes import Nodes

RESOURCES = ResourceSet(
    Nodes.numbered(Hostlist.parse("host[0-3]")),
    {Shape(IdSet([0])): IdSet.below(4)},
    properties={"ssd": IdSet([1, 2]), "slowgpu": IdSet([0]), "huge": IdSet([3])},
)
A, B, C = ({"properties": [name]} for name in "abc")


@pytest.mark.parametrize(
    ("document", "ranks"),
    [
        ({"properties": ["ssd"]}, "1-2"),
        ({"properties": ["^slowgpu"]}, "1-3"),
        ({"not": [{"properties": ["slowgpu"]}]}, "1-3"),
        ({"or": [{"properties": ["ssd"]}, {"properties": ["huge"]}]}, "1-3"),
        ({"hostlist": ["host[0-1]"]}, "0-1"),
        ({"not": [{"hostlist": ["host[0-1]"]}]}, "2-3"),
        ({"and": [{"hostlist": ["host[0-1]"]}, {"properties": ["ssd"]}]}, "1"),
        ({"ranks": ["0"]}, "0"),
        ({}, "0-3"),
        ({"or": []}, "0-3"),
        ({"not": []}, ""),
    ],
)
def test_the_examples_of_rfc_31(document, ranks):
    constraint = decode_constraint(Field(document))
    assert str(constraint.ranks_in(RESOURCES)) == ranks
    assert {decode_constraint(Field(constraint.to_json()))} == {constraint}


def test_a_host_may_be_named_in_any_case():
    assert str(parse_query("not host:Host[0,2]").ranks_in(RESOURCES)) == "1,3"


@pytest.mark.parametrize(
    ("text", "document"),
    [
        ("a", A),
        ("a b", {"and": [A, B]}),
        ("a b rank:3", {"and": [A, B, {"ranks": ["3"]}]}),
        ("a|b|c", {"or": [A, B, C]}),
        ("a|b&c", {"or": [A, {"and": [B, C]}]}),
        ("(a|b)&c", {"and": [{"or": [A, B]}, C]}),
        ("(a|-b)&c", {"and": [{"or": [A, {"not": [B]}]}, C]}),
        ("not (a or b) && host:'n-1'", {"and": [{"not": [{"or": [A, B]}]}, {"hostlist": ["n-1"]}]}),
    ],
)
def test_the_examples_of_rfc_35(text, document):
    assert parse_query(text).to_json() == document


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("-(a|b)", "negates one term"),
        ("", "a term is missing"),
        ("a and", "a term is missing"),
        ("(a", "never closed"),
        ("'a", "never closed"),
        ("a)", "was not expected"),
        ("colour:red", "no operator 'colour'"),
        pytest.param("not " * (MAX_DEPTH + 1) + "a", "nests deeper", id="deep"),
        pytest.param("a " * MAX_TERMS, "more than the limit", id="long"),
    ],
)
def test_faults_are_named(text, fault):
    with pytest.raises(InputError, match=fault):
        parse_query(text)
