"""The quick reader of Flux's usual drain events agrees with the general one."""

import json

import pytest

from fluxres.model import InputError
from fluxres.modules.resource import flux_log

CONTEXT = {"idset": '"3"', "nodelist": '"n3"', "reason": '"fan"', "overwrite": "0"}
EVENT = {"timestamp": "200.25", "name": '"drain"'}
VALUES = [None, "null", "true", "-1", "0", "2", "3", "1.0", "1e999", "NaN", "8589934592", "9" * 30]
VALUES += ["[]", "{}", *map(json.dumps, ["", "4, 3", "3-1", "n[0-1]", "\0", "\ud800", "x" * 10**5])]
VALUES += map(json.dumps, ["undrain", "restart", "drain_state"])


def line_with(**changes):
    def text(members):
        return "{" + ",".join(f'"{k}":{v}' for k, v in members.items() if v is not None) + "}"

    outer = {key: changes.pop(key) for key in (*EVENT, "context", "outer") if key in changes}
    return text(EVENT | {"context": text(CONTEXT | changes)} | outer)


def outcome(decode, line):
    try:
        return decode(line)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("key", [*EVENT, *CONTEXT, "context", "outer", "inner"])
def test_an_odd_value_gives_the_same_entry_or_refusal(key):
    for line in (line_with(**{key: value}) for value in VALUES):
        assert outcome(flux_log.decode_line, line) == outcome(flux_log._decode_any_line, line)


def test_a_usual_event_needs_only_the_quick_reader(monkeypatch):
    monkeypatch.delattr(flux_log, "_decode_any_line")
    assert flux_log.decode_line(line_with()).reason == "fan"
    undrain = line_with(name='"undrain"', reason=None, overwrite=None)
    assert flux_log.decode_line(undrain).name == "undrain"
