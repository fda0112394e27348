"""What Flux's clients were recorded sending gets responses with flux-core's keys and errno."""

import errno
import json

from fluxres.wire.message import EVENT, REQUEST, RESPONSE, STREAMING, Message, json_payload
from tests.shared import TRANSCRIPTS, needs_flux, needs_transcripts
from tests.wire.raw import RawClient

pytestmark = needs_transcripts

SITE = ("--size", 4, "--hosts", "n[0-3]", "--config", TRANSCRIPTS.parent / "site.toml")


def commands():
    """Each recorded command's lines, in order: state carries over."""
    lines = [
        json.loads(line)
        for path in sorted(TRANSCRIPTS.glob("*.jsonl"))
        for line in path.read_text().splitlines()
    ]
    starts = [at for at, line in enumerate(lines) if line["type"] == "command"]
    return [lines[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def missing_keys(theirs, ours, path=""):
    """Objects that are keyed by idset may group their ranks otherwise."""
    if not isinstance(theirs, dict):
        return [] if type(theirs) is type(ours) else [f"{path} has another type"]
    if path.endswith(".drain"):
        return [m for one in ours.values() for m in missing_keys(next(iter(theirs.values())), one)]
    return [
        missing
        for key, value in theirs.items()
        for missing in (missing_keys(value, ours[key], f"{path}.{key}") if key in ours else [key])
    ]


class Replay:
    """One connection. Messages that come before they are due wait here."""

    def __init__(self, raw):
        self.raw, self.early = raw, []

    def send(self, line):
        if "hex" in line:
            self.raw.socket.sendall(bytes.fromhex(line["hex"]))
        else:
            header = line["flags"] & ~0x0B, line["nodeid"], line["matchtag"]
            self.raw.send(
                Message(REQUEST, line["topic"], json_payload(line.get("payload")), *header)
            )

    def receive(self, kind, line):
        def is_due(message):
            return (message.type, message.topic, message.matchtag) == (
                kind,
                line["topic"],
                line["matchtag"],
            )

        while not any(map(is_due, self.early)):
            self.early.append(self.raw.receive())
        self.early.remove(due := next(filter(is_due, self.early)))
        return due

    def check_response(self, line):
        theirs, ours = line.get("payload", {}), self.receive(RESPONSE, line)
        if line["topic"] == "resource.journal":  # Ours has more events, in other batches.
            while not ours.number and not is_like(theirs, ours.json()):
                ours = self.receive(RESPONSE, line)
        if (line["topic"], line["errnum"]) == ("resource.acquire", errno.EBUSY):
            assert ours.json().keys() == {"resources", "up"}  # Any number may hold it.
            return
        assert (ours.number, ours.flags & STREAMING) == (line["errnum"], line["flags"] & STREAMING)
        if not ours.number:
            assert missing_keys(theirs, ours.json()) == [], line["topic"]
        if line["topic"] == "resource.acquire":
            assert all(ours.json()[key] == theirs[key] for key in theirs.keys() & {"up", "down"})


def is_like(theirs, ours):
    """Whether our batch of the journal has the event that theirs begins with, or both have none."""
    names = [
        [event["name"] for event in one.get("events", [{"name": "?"}])] for one in (theirs, ours)
    ]
    return set(names[0][-1:]) <= set(names[1]) and bool(names[0]) == bool(names[1])


def test_every_recorded_request_is_answered_as_flux_core_did(instance):
    running, responses = instance(*SITE), 0
    for lines in commands():
        with RawClient(running.uri) as raw:
            replay = Replay(raw)
            for line in lines:
                if line["type"] == "request" or (line["type"] == "event" and not line["sequence"]):
                    replay.send(line)
                elif line["type"] == "event":
                    assert replay.receive(EVENT, line).number > 0
                elif line["type"] == "response":
                    replay.check_response(line)
                    responses += 1
    assert responses > 60


@needs_flux
def test_the_stock_commands_exit_as_they_did_and_print_the_same_facts(instance):
    running = instance(*SITE)
    for first, *_, last in commands():
        words = first["argv"][1:]
        result = running.flux(*words, check=False)
        if "resource.acquire" in words[-1] and last["status"]:
            assert result.returncode == 0
            continue
        assert result.returncode == last["status"], (words, result.stderr)
        if not ({"ping", "eventlog"} & set(words) or words == ["resource", "drain"]):
            assert result.stdout == last["stdout"], words
