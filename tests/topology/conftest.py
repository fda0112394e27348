import os

import pytest


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("HWLOC_", "FLUXRES_HWLOC_")):
            monkeypatch.delenv(name)


@pytest.fixture(params=["", "bundled"], ids=["default", "bundled"])
def library(request, plain_environment, monkeypatch):
    """Runs a test with the site's libhwloc, where there is one, and with the wheel's."""
    monkeypatch.setenv("FLUXRES_HWLOC_LIBRARY", request.param)
