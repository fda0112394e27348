"""Rank 0 of a system instance keeps its state though no --statedir is given."""

import os

import pytest

from fluxres.broker.launch import folders
from tests.instance import error_line
from tests.modules.resource.queries import order, reasons


def launch(site, *more, env=None):
    flags = ["--config", site.config, "--host", "n0", "--rundir", "n0", *more]
    return site.spawn("broker", *flags, env=env)


def test_a_drain_survives_a_restart(system):
    site = system(1)
    env = {"STATE_DIRECTORY": str(site.folder / "lasting")}
    broker = launch(site, env=env).serving()
    order(site.client(), "drain", "n0", "fan")
    broker.kill()
    launch(site, env=env).serving()
    assert reasons(site.client()) == {"0": "fan"}
    assert site.client().attribute("statedir") == env["STATE_DIRECTORY"]


def test_a_store_in_the_rundir_is_not_passed_over(system):
    site = system(1)
    launch(site, "--statedir", "n0").serving().kill()
    assert "--rundir n0 holds a store" in error_line(launch(site).ended())


@pytest.mark.parametrize(
    ("uid", "xdg", "folder"),
    [
        (0, "/state", "/nosuch/fluxres"),
        (1000, "/state", "/state/fluxres/head"),
        (1000, "relative", "/home/ada/.local/state/fluxres/head"),
    ],
)
def test_the_default_of_root_and_of_other_users(monkeypatch, uid, xdg, folder):
    monkeypatch.setattr(folders, "SYSTEM_FOLDER", "/nosuch/fluxres")
    monkeypatch.setattr(os, "getuid", lambda: uid)
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", xdg)
    monkeypatch.setenv("HOME", "/home/ada")
    assert folders.default_statedir("head", "") == folder
