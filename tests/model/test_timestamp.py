import re
import time
from datetime import datetime

import pytest

from fluxres.model.errors import InputError
from fluxres.model.timestamp import format_time, parse_time


@pytest.fixture
def now(monkeypatch):
    """Friday 2027-03-26 15:00 in Berlin, two days before its clocks go forward."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield datetime(2027, 3, 26, 15).timestamp()
    time.tzset()


@pytest.mark.parametrize(
    ("text", "behind", "ahead"),
    [
        (" NOW ", "03-26 15:00", None),
        ("-30d", "02-24 15:00", None),
        ("2 hours ago", "03-26 13:00", None),
        ("+1h30m", "03-26 16:30", None),
        ("in 5 min", "03-26 15:05", None),
        ("3h", "03-26 12:00", "03-26 18:00"),
        ("22:00", "03-25 22:00", "03-26 22:00"),
        ("3am", "03-26 03:00", "03-27 03:00"),
        ("12 AM", "03-26 00:00", "03-27 00:00"),
        ("yesterday", "03-25 00:00", None),
        ("Tomorrow at noon", "03-27 12:00", None),
        ("mon 6:30pm", "03-22 18:30", "03-29 18:30"),
        ("friday 8:00", "03-26 08:00", "04-02 08:00"),
        ("Mar26 03:15", "03-26 03:15", None),
        ("Jan 5", "01-05 00:00", "2028-01-05 00:00"),
        ("6 am tomorrow", "03-27 06:00", None),
        ("Sat, 06:00", "03-20 06:00", "03-27 06:00"),
        ("6:30 pm", "03-25 18:30", "03-26 18:30"),
        ("1 April 2027", "04-01 00:00", None),
        ("Apr 1st, 2027 8am", "04-01 08:00", None),
        ("22nd March", "03-22 00:00", None),
        ("next Friday 8:00", "04-02 08:00", None),
        ("last fri", "03-19 00:00", None),
        ("next mon", "03-29 00:00", None),
        ("2027/01/31 08:00", "01-31 08:00", None),
        ("2027-01-31", "01-31 00:00", None),
        ("2027-01-31 8:05", "01-31 08:05", None),
        ("2027-01-31T08:00:00Z", "01-31 09:00", None),
        ("2027-01-31 08:00 UTC", "01-31 09:00", None),
        ("2027-01-31T08:00-05:00", "01-31 14:00", None),
        ("2027-1-5", "01-05 00:00", None),
        ("now+1hour", "03-26 16:00", None),
        ("now - 2days", "03-24 15:00", None),
        ("+1:30:00", "03-26 16:30", None),
        ("1-00:00:00", "03-25 15:00", "03-27 15:00"),
        ("22:00:00", "03-25 22:00", "03-26 22:00"),
        ("at 01:30:00", "03-26 01:30", "03-27 01:30"),
        ("Fri Mar 26 14:10:00 CET 2027", "03-26 14:10", None),
        ("Mon Jul  5 14:10:00 CEST 2027", "07-05 14:10", None),
        ("Fri 26 Mar 2027 02:10:00 PM UTC", "03-26 15:10", None),
        ("Fri Mar 26 14:10:00 +03 2027", "03-26 12:10", None),
        ("Fri, 26 Mar 2027 14:10:00 -0500", "03-26 20:10", None),
        ("2027-03-26T14:10:00,000000000+00:00", "03-26 15:10", None),
        ("25/12/2027", "12-25 00:00", None),
        ("12/25/2027 8am", "12-25 08:00", None),
        ("thurs", "03-25 00:00", "04-01 00:00"),
        ("midnight", "03-26 00:00", "03-27 00:00"),
        ("5 sept", "2026-09-05 00:00", "09-05 00:00"),
        ("@1800000000", "01-15 09:00", None),
        ("1800000000.5", "01-15 09:00", None),
    ],
)
def test_times_as_people_type_them(now, text, behind, ahead):
    for is_ahead, expected in [(False, behind), (True, ahead or behind)]:
        shown = format_time(parse_time(text, now, ahead=is_ahead))
        assert shown.removeprefix("2027-") == f"{expected}:00"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "soon",
        "30",
        "-3M",
        "25:00",
        "13pm",
        "2027-02-30",
        "sat 6",
        "sat sun",
        "6:00 7:00",
        "8:00-10:00",
        "Jan 2027",
        "Jan 5 27",
        "Jan 5 2027 12",
        "march",
        "1-13",
        "next",
        "next week",
        "tomorrow fri",
        "today jan 5",
        "tomorrow and",
        "at",
        "08:00 IST",
        "2027-01-31 08:00 UTC+1",
        "2027-01-31 08:00 UTC-1",
        "2027-13-01",
        "now+60",
        "-99999w",
        "9" * 99,
        "202703261500",
    ],
)
def test_what_is_no_time_or_is_ambiguous_is_refused(now, text):
    with pytest.raises(InputError, match=r"bad time .*: write one such as -2h"):
        parse_time(text, now, ahead=False)


@pytest.mark.parametrize(
    ("text", "options", "readings"),
    [
        ("03/04/2027", {}, "2027-03-04 for March 4, or 2027-04-03 for April 3"),
        ("1:30:00", {}, "01:30 for a time of day, or 1h30m for a length"),
        ("12:00:05", {"is_end": True}, "'at 12:00:05' for a time of day, or 12h0m5s for"),
        ("04:00:00", {"base": 2e9}, "04:00 for a time of day, or 4h0m for"),
        ("sat apr 2", {}, "2027-04-02 for Friday, or 2027-04-03 for Saturday"),
        ("2027-10-31 02:30", {}, "2027-10-31T02:30:00+02:00 for CEST"),
        ("sun 02:30", {}, "2027-03-28T03:30:00+02:00 for CEST"),
    ],
)
def test_a_time_with_two_readings_is_refused_naming_both(now, text, options, readings):
    with pytest.raises(InputError, match=re.escape(f"two readings: write {readings}")):
        parse_time(text, now, ahead=True, **options)
