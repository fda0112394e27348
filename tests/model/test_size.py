import pytest

from fluxres.model import InputError
from fluxres.model.size import format_size, parse_size


@pytest.mark.parametrize("text", ["32G", "32g", "32 GB", "32GiB", " 32768M\n", "0.03125T"])
def test_spellings_of_one_size(text):
    assert parse_size(text) == 32 * 2**30


def test_a_huge_bare_number_is_bytes_and_is_exact():
    assert parse_size("9007199254740993") == parse_size("9007199254740993B") == 2**53 + 1


@pytest.mark.parametrize("text", ["", "G", "0", "-1G", "1,5G", "1e3", "32X", "8192P", "9" * 5000])
def test_what_is_no_size(text):
    with pytest.raises(InputError, match=r"bad size .* such as 32G"):
        parse_size(text)


@pytest.mark.parametrize(
    ("size", "text"),
    [(0, "0B"), (1023, "1023B"), (1536, "1.5K"), (2**35 - 2**20, "31.999G"), (2**60, "1024P")],
)
def test_sizes_for_people(size, text):
    assert format_size(size) == text
