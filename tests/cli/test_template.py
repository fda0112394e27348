"""Format strings."""

import time

import pytest

from fluxres.cli.formatfield import MAX_WIDTH
from fluxres.cli.template import Template
from fluxres.model.errors import InputError

HEADINGS = {"name": "NAME", "count": "COUNT", "note": "NOTE", "when": "WHEN"}
NOON = time.mktime((2024, 3, 5, 12, 0, 0, 0, 0, -1))
ROWS = [
    {"name": "b", "count": 10, "note": "", "when": NOON},
    {"name": "longest", "count": 9, "note": "", "when": ""},
    {"name": "a", "count": 10, "note": "", "when": ""},
]


@pytest.fixture
def show(capsys):
    def show(text, rows=ROWS, *, header=False):
        Template(text, HEADINGS).print(rows, header=header)
        return capsys.readouterr().out.splitlines()

    return show


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("{name:_>4}|{count:03d}", ["___b|010", "longest|009", "___a|010"]),
        ("{name:<4.4+}|", ["b   |", "lon+|", "a   |"]),
        ("{note:>2h}{count:h}", [" -10", " -9", " -10"]),
        ("+:{name:<2.2}|", ["b      |", "longest|", "a      |"]),
        ("{count} and ?:{note:<9}!", ["10!", "9!", "10!"]),
        ("?+:{note}?+:{count:>1}", ["10", " 9", "10"]),
        ("{when!d:%b%d %R::>12h}", [" Mar05 12:00", "           -", "           -"]),
        ("+:{when!d:%R::<1}|", ["12:00|", "     |", "     |"]),
        ("{when!D}{note}", ["2024-03-05T12:00:00"]),
        ("{when:3.0f}|", [f"{NOON:.0f}|", "   |", "   |"]),
        ("sort:-count,name {name}", ["a", "b", "longest"]),
        ("sort:count  {name}", [" longest", " b", " a"]),
        ("sort:when,name{name}", ["a", "longest", "b"]),
        ('{{"n": {count}}}', ['{"n": 10}', '{"n": 9}', '{"n": 10}']),
    ],
)
def test_lines(show, text, lines):
    assert show(text) == lines


@pytest.mark.parametrize(
    ("count", "line"),
    [
        (0, "0s 0:00:00 0%"),
        (0.005, "0.005s 0:00:01 0.50%"),
        (90, "1.5m 0:01:30 9e+03%"),
        (129600, "1.5d 1 day, 12:00:00 1.3e+07%"),
    ],
)
def test_conversions_of_numbers(show, count, line):
    assert show("{count!F} {count!H} {count!P}", [{"count": count}]) == [line]


def test_a_time_past_the_calendar_stays_a_number(show):
    assert show("{when!d:%R}", [{"when": 1e15}]) == ["1000000000000000.0"]


def test_a_heading_keeps_only_width_and_alignment_and_can_widen_its_column(show):
    assert show("{name:_>6.1} +:{count:02d}", ROWS[:1], header=True) == [
        "  NAME COUNT",
        "_____b 00010",
    ]


@pytest.mark.parametrize("text", ["{note}", "{note!s}", "{note!r}", "+:{note:<3.3h+}"])
def test_control_characters_are_spelled_out(show, text):
    (line,) = show(text, [{"note": "a\nb\033[2J\x9b\u202e"}])
    assert line.isprintable() and "x1b[2J" in line


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{nope}", "no field 'nope': use one of name, count"),
        ("{name.__class__}", "no field"),
        ("{name[0]}", "no field"),
        ("sort:name.upper {name}", "no field"),
        ("{name:{count}}", "bad spec"),
        ("{count:c}", "bad spec"),
        ("{name!x}", "no conversion 'x'"),
        (f"{{name:{MAX_WIDTH + 1}}}", "too wide"),
        ("{count:.99999999999f}", "too wide"),
        ("{when!d:%999999d}", "too wide"),
        ("{name", "expected '}'"),
        ("{name:d}", "name is 'b'"),
        ("{name!d}", "name is 'b'"),
    ],
)
def test_a_bad_format_is_refused_before_anything_is_printed(show, capsys, text, problem):
    with pytest.raises(InputError, match=problem):
        show(text, header=True)
    assert capsys.readouterr().out == ""
