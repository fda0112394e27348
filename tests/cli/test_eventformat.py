"""The times in the eventlog's lines."""

import time

import pytest

from fluxres.cli.eventformat import EventFormatter
from fluxres.model.eventlog import Event

NOON = time.mktime((2024, 3, 5, 12, 0, 0, 0, 0, -1))


def times(form, *timestamps):
    text = EventFormatter(form, color=False)
    return [text.line(Event(timestamp, "e", {})).removesuffix(" e") for timestamp in timestamps]


def test_human_times_count_from_a_date_for_a_minute():
    assert times("human", NOON, NOON + 59.5, NOON + 60, NOON - 3600) == [
        "[Mar05 12:00]",
        "[ +59.500000]",
        "[Mar05 12:01]",
        "[Mar05 11:00]",
    ]


@pytest.mark.parametrize("form", ["iso", "human"])
def test_a_time_past_the_calendar_stays_a_number(form):
    assert times(form, 1e15) == ["1000000000000000.000000"]
