import json
import subprocess

import pytest
from hypothesis import given, settings

from fluxres.model import InputError, decode_r, encode_r
from fluxres.model.rformat import decode_shape, encode_shape
from tests.model.resource_sets import LAID_OUT, Row, resource_set, rows, tables
from tests.shared import corpus, needs_flux


def entry(rank, **children):
    return {"rank": rank, "children": children}


def document(ours=None, **execution):
    execution = {"R_lite": [entry("0-1", core="0-3")], "nodelist": ["n[0-1]"]} | execution
    return {"version": 1, "execution": execution, "attributes": {"fluxres": ours or {}}}


def test_rfc_20_example():
    example = document(
        R_lite=[entry("19-22", core="0-47", gpu="0-7")],
        nodelist=["node[186-189]"],
        nslots=32,
        starttime=1676560542,
        expiration=1676562342,
    )
    resources = decode_r(example)
    assert (resources.nnodes, resources.ncores, resources.ngpus) == (4, 192, 32)
    assert resources.nodes.host_of(20) == "node187"
    assert encode_r(resources) == {"version": 1, "execution": example["execution"]}


@pytest.mark.parametrize(("path", "expected"), corpus("R"))
def test_corpus(path, expected):
    original = json.loads(path.read_bytes())
    resources = decode_r(original)
    assert expected == {
        "nodes": resources.nnodes,
        "cores": resources.ncores,
        "gpus": resources.ngpus,
        "short": str(resources),
        "nodelist": str(resources.hosts),
    }
    assert encode_r(resources) == original


def test_names_follow_the_sorted_ranks_and_not_the_entries():
    r_lite = [entry("7", core="0"), entry("2-3", core="0-1")]
    resources = decode_r(document(R_lite=r_lite, nodelist=["a", "b[1-2]"]))
    assert [resources.nodes.host_of(rank) for rank in (2, 3, 7)] == ["a", "b1", "b2"]


def test_two_ranks_may_share_a_host():
    resources = decode_r(document(nodelist=["a", "a"]))
    assert (resources.nnodes, str(resources.nodes.resolve("a"))) == (2, "0-1")


def test_the_scheduling_key_rides_along():
    scheduling = {"writer": "other", "graph": [1, None]}
    assert encode_r(decode_r(document() | {"scheduling": scheduling}))["scheduling"] == scheduling


@given(tables)
def test_round_trip(table):
    resources = resource_set(table)
    assert decode_r(json.loads(json.dumps(encode_r(resources)))) == resources


@given(rows)
def test_shape_round_trip(row):
    assert decode_shape(encode_shape(row.shape)) == row.shape


def test_children_hold_only_what_flux_takes():
    encoded = encode_r(resource_set({0: Row("a", LAID_OUT, 1024)}))
    assert encoded["execution"]["R_lite"] == [entry("0", core="0-3", gpu="0-1")]
    assert encoded["attributes"]["fluxres"]["memory"] == {"0": 1024}


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ([], "expected an object, found an array"),
        ({"version": 2}, "version: 2 is not known"),
        ({"version": True}, "version: expected an integer"),
        ({"version": 1}, "'execution' is missing"),
        (document(R_lite=[entry("5,4", core="0")]), r"R_lite\[0\].rank: .* must come after 5"),
        (document(R_lite=[entry("0-1", core="4,4")]), r"children.core: .* must come after 4"),
        (document(R_lite=[entry("0-1", core=8)]), "children.core: expected a string"),
        (document(R_lite=[entry("0-1", cores="0")]), "children.cores: R has only 'core'"),
        (document(R_lite=[entry("0-1", core="0"), entry("1", core="1")]), r"\[1\]: .* rank 1"),
        (document(R_lite=[entry("0-16777215", core="0")]), "16777216 ranks, and the limit"),
        (document(nodelist=["n0"]), "nodelist: 2 ranks have 1 host names"),
        (document(nodelist="n[0-1]"), "nodelist: expected an array"),
        (document(nodelist=["n[1-1000000000]"]), "nodelist: .* the limit is"),
        (document(properties={"a|b": "0"}), "properties: bad property name"),
        (document(properties={"fast": "1-2"}), "properties.fast: R_lite has no rank 2"),
        (document(starttime=5, expiration=5), "expiration: it must be later"),
        (document(starttime=float("nan")), "starttime: nan is out of range"),
        (document({"memory": {"0": -1}}), "memory.0: -1 is out of range"),
        (document({"memory": {"0": 1, "0-1": 2}}), "memory: a rank stands under two keys"),
        (document({"layout": {"0": {"sockets": [{"core": "9"}]}}}), "layout: it has ids that"),
    ],
)
def test_a_fault_names_its_key(bad, fault):
    with pytest.raises(InputError, match=fault):
        decode_r(bad)


def flux(*arguments, stdin):
    return subprocess.check_output(["flux", *arguments], input=stdin, text=True)


@needs_flux
@settings(max_examples=10)
@given(tables.filter(bool))
def test_flux_reads_our_r(table):
    ours = resource_set(table)
    text = json.dumps(encode_r(ours))
    answer = json.loads(flux("R", "decode", stdin=text))
    theirs = decode_r(answer)
    assert (theirs.ranks_by_ids(), theirs.properties) == (ours.ranks_by_ids(), ours.properties)
    # Flux writes n03,n1 as n[03,1], which RFC 29 makes n03,n01. So let it expand its own list.
    nodelist = ",".join(answer["execution"]["nodelist"])
    assert flux("hostlist", "--expand", "-", stdin=nodelist).split() == list(ours.hosts)
