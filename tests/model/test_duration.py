import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model.duration import format_duration, parse_duration, parse_span, parse_time_limit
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


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("30m", 1800),
        (" 2H ", 7200),
        ("1h 30m", 5400),
        ("1.5 days", 129600),
        ("0", 0),
        ("1:30:00", 5400),
        ("100:00:00", 360000),
        ("2-00:00:00", 172800),
        ("2-12", 216000),
        ("0-1:30", 5400),
        ("5ms", 0.005),
    ],
)
def test_spans(text, seconds):
    assert parse_span(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "-1h", "1M", "2 months", "h", "inf"])
def test_a_span_needs_a_clear_unit(text):
    with pytest.raises(InputError, match="such as 30m"):
        parse_span(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30", 1800), ("+5", 300), ("1e2", 6000), ("90s", 90), ("UNLIMITED", float("inf"))],
)
def test_a_bare_time_limit_is_minutes(text, seconds):
    assert parse_time_limit(text) == seconds


def test_two_numbers_with_a_colon_may_be_hours_or_minutes():
    with pytest.raises(InputError, match="1h30m for hours, or 1m30s for minutes"):
        parse_time_limit("1:30")
