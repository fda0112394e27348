import pytest

from fluxres.model import IdSet, Shape
from fluxres.model.verify import Policy, hostname_fault

G = 2**30


def shape(cores, gpus=""):
    return Shape(IdSet.parse(cores), IdSet.parse(gpus))


@pytest.mark.parametrize(
    ("mode", "fault"),
    [
        ("strict", "missing core[2-3]; extra gpu1"),
        ("allow-extra", "missing core[2-3]"),
        ("allow-missing", "extra gpu1"),
        ("ignore", ""),
    ],
)
def test_each_mode(mode, fault):
    policy = Policy.from_table({"default": mode}, 0.05)
    assert policy.fault(shape("0-3", "0"), None, shape("0-1", "0-1"), G) == fault
    assert policy.fault(shape("0-3", "0"), G, shape("0-3", "0"), G) == ""


def test_a_type_overrides_the_default():
    assert Policy.from_table({}, 0.1) == Policy("strict", "strict", "allow-extra", 0.1)
    table = {"default": "ignore", "gpu": "strict", "memory": "allow-missing"}
    assert Policy.from_table(table, 0.1) == Policy("ignore", "strict", "allow-missing", 0.1)


@pytest.mark.parametrize(
    ("table", "found", "fault"),
    [
        ({}, 99.9, ""),
        ({}, 95, ""),
        ({}, 94, "missing memory: found 94G, expected 100G"),
        ({}, 200, ""),
        ({"memory": "strict"}, 105, ""),
        ({"memory": "strict"}, 106, "extra memory: found 106G, expected 100G"),
        ({"default": "allow-missing"}, 50, ""),
        ({"default": "allow-missing"}, 200, ""),
    ],
)
def test_memory_may_differ_within_the_tolerance(table, found, fault):
    policy = Policy.from_table(table, 0.05)
    assert policy.fault(shape("0"), 100 * G, shape("0"), int(found * G)) == fault


@pytest.mark.parametrize(
    ("found", "is_same"),
    [("n1", True), ("N1.example.org", True), ("n1.", True), ("n10", False), ("n", False)],
)
def test_a_hostname_may_differ_by_its_case_or_a_domain(found, is_same):
    assert bool(hostname_fault("n1", found)) != is_same


def test_sizes_that_round_alike_are_told_in_bytes():
    fault = Policy.from_table({}, 0).fault(shape("0"), 2 * G + 1, shape("0"), 2 * G)
    assert fault == "missing memory: found 2147483648B, expected 2147483649B"
