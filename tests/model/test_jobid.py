import pytest

from fluxres.model import InputError
from fluxres.model.jobid import parse_job_id
from tests.instance import run
from tests.shared import needs_flux

EXAMPLE = 6731191091817518  # RFC 19's.


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("12", 12),
        (" 12\n", 12),
        ("ƒ2", 1),
        ("ƒuZZybuNNy", EXAMPLE),
        ("fuZZybuNNy", EXAMPLE),
        ("0x17e9fb8df16c2e", EXAMPLE),
        ("0017.e9fb.8df1.6c2e", EXAMPLE),
        ("reform-remote-galileo--heart-package-academy", EXAMPLE),
        ("😄", 1),
        ("😄😃", 576),
    ],
)
def test_each_form_of_rfc_19(text, number):
    assert parse_job_id(text) == number


@pytest.mark.parametrize(
    "text", ["", "ƒ", "ƒ0", "1.5", "-1", "1-5", "1_000", "0x", "١٢", "9" * 20, "reform-remote"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="not a job's id"):
        parse_job_id(text)


@needs_flux
@pytest.mark.parametrize("form", ["f58", "hex", "dothex", "words", "emoji"])
def test_what_flux_prints_is_read(form):
    numbers = [1, 57, 58, 575, 576, 10**9, EXAMPLE]
    printed = run("flux", "job", "id", f"--to={form}", *numbers, env={"LANG": "C.UTF-8"}).stdout
    assert [parse_job_id(line) for line in printed.splitlines()] == numbers
