"""Damaged idsets and host lists are refused in one line, or mean what they print as."""

from functools import partial
from random import Random

import pytest

from fluxres.model import Hostlist, IdSet
from fluxres.model.errors import InputError
from tests.fuzz.mutation import ROUNDS, SEED, mutated

IDSETS = ["", "0", "1-5", "[0,2-4,100]", "7,9-1000", "5,4"]
HOSTLISTS = ["", "n1", "n[1-5]", "a[01-03,7]b,c", "w12[3-4].example.org", "[1-2]", "n1, n2\n"]


@pytest.mark.parametrize(
    ("parse", "samples"),
    [
        (IdSet.parse, IDSETS),
        (partial(IdSet.parse, strict=False), IDSETS),
        (Hostlist.parse, HOSTLISTS),
    ],
    ids=["idset", "typed idset", "hostlist"],
)
def test_damaged_text(parse, samples):
    random, outcomes = Random(SEED), set()
    for _ in range(4000 * ROUNDS):
        text = mutated(random, samples)
        try:
            value = parse(text)
        except InputError as error:
            assert "\n" not in str(error) and len(str(error)) < 400, repr(text)
            outcomes.add("refused")
        else:
            assert parse(str(value)) == value, repr(text)
            outcomes.add("read")
    assert outcomes == {"read", "refused"}
