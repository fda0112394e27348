"""Finding the command, and failing in one line."""

import os
import signal
import subprocess

import fluxres as package
from tests.instance import environment, error_line, fluxres, run


def test_version():
    assert fluxres("--version").stdout == f"fluxres {package.__version__}\n"


def test_a_misspelt_command_gets_a_suggestion():
    result = fluxres("resource", "drian", check=False)
    assert "did you mean 'drain'?" in error_line(result)
    assert result.returncode == 2


def test_help_may_come_before_the_command_in_any_case():
    assert fluxres("help", "Resource", "r").stdout == fluxres("resource", "R", "--help").stdout


def test_output_that_nobody_reads_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        result = subprocess.run(
            ["fluxres", "--help"], stdout=pipe, stderr=subprocess.PIPE, env=environment()
        )
    assert (result.returncode, result.stderr) == (128 + signal.SIGPIPE, b"")


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            ["fluxres", "--help"], stdout=full, stderr=subprocess.PIPE, text=True, env=environment()
        )
    assert error_line(result) == "No space left on device"


def test_closed_streams_are_not_mistaken_for_the_connection(instance):
    env = instance().env()
    run("sh", "-c", "fluxres resource drain 0 fan <&- >&- 2>&- && fluxres getattr >&-", env=env)
    assert "fan" in fluxres("resource", "drain", env=env).stdout


def test_a_query_loads_no_heavy_library(instance):
    env = instance().env() | {"PYTHONPROFILEIMPORTTIME": "1"}
    lines = fluxres("resource", "info", env=env).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "fluxres.client" in imported
    assert not imported & {"asyncio", "cffi", "jsonschema", "networkx", "sqlite3", "zmq"}


def test_a_plain_job_is_run_without_the_libraries_that_it_does_not_need(instance):
    env = instance().env() | {"PYTHONPROFILEIMPORTTIME": "1"}
    lines = run("fluxres", "run", "true", env=env).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "fluxres.client.jobs.follow" in imported
    assert not imported & {"asyncio", "locale", "msgspec", "pyroaring", "socket"}
