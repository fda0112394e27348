"""CURVE key files."""

import os
from pathlib import Path

import pytest

from fluxres.config.keys import Keys, read_keys, write_keys
from fluxres.model.errors import InputError
from tests.instance import error_line, fluxres, run
from tests.shared import needs_flux


@pytest.fixture
def keys():
    write_keys("curve.cert", keys := Keys.generate())
    return keys


def test_keygen_writes_a_private_file_and_never_over_another():
    fluxres("keygen", "new.cert")
    first = read_keys("new.cert")
    assert os.stat("new.cert").st_mode & 0o777 == 0o600
    assert "new.cert exists" in error_line(fluxres("keygen", "new.cert", check=False))
    assert read_keys("new.cert") == first


def test_a_missing_folder_is_named():
    with pytest.raises(InputError, match=r"cannot write no/key: No such file.*Check its folder"):
        write_keys("no/key", Keys.generate())


@needs_flux
def test_the_file_of_flux_keygen_is_accepted():
    run("flux", "keygen", "flux.cert")
    assert f'secret-key = "{read_keys("flux.cert").secret}"' in Path("flux.cert").read_text()


def test_a_bom_and_crlf_change_nothing(keys):
    path = Path("curve.cert")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_keys("curve.cert") == keys


@pytest.mark.parametrize("mode", [0o640, 0o604, 0o620])
def test_a_file_that_is_open_to_others_is_refused(keys, mode):
    os.chmod("curve.cert", mode)
    with pytest.raises(InputError, match=rf"curve.cert: .*mode {mode:o}.*chmod 600"):
        read_keys("curve.cert")


@pytest.mark.parametrize(
    ("secret", "said"),
    [("", "no public-key and secret-key"), ("~" * 40, "damaged"), ("0" * 40, "not a pair")],
)
def test_a_damaged_file_is_refused_without_showing_a_key(keys, secret, said):
    path = Path("curve.cert")
    path.write_text(path.read_text().replace(keys.secret, secret))
    with pytest.raises(InputError, match=f"curve.cert: .*{said}.*fluxres keygen") as caught:
        read_keys("curve.cert")
    assert keys.public not in str(caught.value)
