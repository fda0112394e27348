import contextlib

import pytest


@contextlib.contextmanager
def refused(errnum, match=None):
    """The block raises OSError with this errno, and a text in which `match` is found."""
    with pytest.raises(OSError, match=match) as caught:
        yield
    assert caught.value.errno == errnum, caught.value
