"""The drains that were recorded against flux-core have the same outcomes here."""

import json
import re

import pytest

from tests.modules.resource.queries import events
from tests.shared import TRANSCRIPTS, needs_flux, needs_transcripts

pytestmark = needs_transcripts

ORDERS = ("drain", "undrain")


def transcript(name):
    return [json.loads(line) for line in (TRANSCRIPTS / name).read_text().splitlines()]


def without_times(text):
    return re.sub(r"[A-Z][a-z]{2}\d\d \d\d:\d\d", "TIME", text)


@pytest.fixture
def running(instance):
    return instance("--size", 4, "--hosts", "n[0-3]", "--config", TRANSCRIPTS.parent / "site.toml")


def test_the_same_requests_get_the_same_errors_and_log_the_same_events(running):
    client, lines = running.client(), transcript("3-drain.jsonl")
    asked = [line for line in lines if line.get("topic", "").removeprefix("resource.") in ORDERS]
    for request, response in zip(asked[::2], asked[1::2], strict=True):
        try:
            errnum = 0
            client.rpc(request["topic"], request["payload"])
        except OSError as error:
            errnum = error.errno
        assert errnum == response["errnum"], request
    exported = [line for line in transcript("4-journal.jsonl") if line["type"] == "exit"][-1]
    theirs = [e for e in map(json.loads, exported["stdout"].splitlines()) if e["name"] in ORDERS]
    ours = [event for event in events(client) if event["name"] in ORDERS]
    assert len(ours) == len(theirs) > 0
    for our, their in zip(ours, theirs, strict=True):
        assert our["name"] == their["name"]
        assert their["context"].items() <= our["context"].items()


@pytest.mark.parametrize("program", ["cli", pytest.param("flux", marks=needs_flux)])
def test_the_same_commands_print_the_same(running, program):
    lines = [line for line in transcript("3-drain.jsonl") if line["type"] in ("command", "exit")]
    for command, outcome in zip(lines[::2], lines[1::2], strict=True):
        result = getattr(running, program)(*command["argv"][1:], check=False, rank=2)
        assert result.returncode == outcome["status"], (command, result.stderr)
        expected = without_times(outcome["stdout"]).replace("STATEUP", "STATE UP")
        assert (
            without_times(result.stdout).replace("STATEUP", "STATE UP").split() == expected.split()
        )
