import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model.duration import format_duration, parse_duration
from fluxres.model.errors import InputError

RFC_23_VECTORS = {
    "2ms": 0.002,
    "0.1s": 0.1,
    "30": 30,
    "1.2h": 4320,
    "5m": 300,
    "0s": 0,
    "5d": 432000,
    "inf": math.inf,
    "INF": math.inf,
    "infinity": math.inf,
}
STRTOD_FORMS = {"1e3": 1000, ".5m": 30, "5.": 5, "+2h": 7200, "0x10s": 16, "0x1p-1": 0.5}


@pytest.mark.parametrize(("text", "seconds"), (RFC_23_VECTORS | STRTOD_FORMS).items())
def test_parse(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text",
    ["", "s", "-1", "nan", "infs", "5M", "1w", "1h30m", "1,5h", "1_0", "1e999", "0x1p999999"],
)
def test_a_fault_names_the_value_and_the_units(text):
    with pytest.raises(InputError, match=f"bad duration '{text}': .* ms, s, m, h or d"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.002, "2ms"), (59, "59s"), (90, "1.5m"), (86400, "1d"), (math.inf, "inf")],
)
def test_format(seconds, text):
    assert format_duration(seconds) == text


@given(st.floats(0, 1e15))
def test_round_trips(seconds):
    assert parse_duration(f"{seconds!r}s") == seconds
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=1e-3)
