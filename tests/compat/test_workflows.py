"""Workflow managers run unchanged on Flux's bindings. Each has a failure and a cancel.

FLUXRES_TEST_WORKFLOWS names a virtual environment that has them, made from Flux's own Python:

    /usr/bin/python3 -m venv --system-site-packages VENV
    VENV/bin/pip install psij-python parsl executorlib maestrowf
    VENV/bin/pip install snakemake snakemake-executor-plugin-flux
"""

import os
import subprocess
from pathlib import Path

import pytest

from tests.instance import environment, run
from tests.modules.job_manager.work import await_all
from tests.shared import needs_flux

VENV = os.environ.get("FLUXRES_TEST_WORKFLOWS")
MODULES = {"psij": "psij", "parsl": "parsl", "executorlib": "executorlib"}
MODULES |= {"snakemake": "snakemake_executor_plugin_flux", "maestro": "maestrowf"}


@needs_flux
@pytest.mark.skipif(not VENV, reason="FLUXRES_TEST_WORKFLOWS names no virtual environment")
@pytest.mark.parametrize("manager", MODULES)
def test_a_workflow_runs(instance, tmp_path, manager):
    python = f"{VENV}/bin/python"
    if run(python, "-c", f"import {MODULES[manager]}", check=False).returncode:
        pytest.skip(f"{manager} is not installed")
    running, script = instance("--size", 2), Path(__file__).parent / f"workflows/with_{manager}.py"
    env = environment(**running.env())
    env["PATH"] = f"{VENV}/bin:{env['PATH']}"
    subprocess.run(["flux", "env", python, script], env=env, cwd=tmp_path, check=True, timeout=300)
    assert {"completed", "canceled"} <= {job["state"] for job in await_all(running.client())}
