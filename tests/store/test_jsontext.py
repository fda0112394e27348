import math
from typing import Any

import pytest

from fluxres.store import jsontext


@pytest.mark.parametrize(
    "value",
    [math.inf, [math.inf], [1, -math.inf], {"end": math.inf}, {"path": "/dev/null"}, {"a": None}],
)
def test_infinities_and_nulls_come_back_as_they_were(value):
    assert jsontext.decode(jsontext.encode(value), Any) == value
