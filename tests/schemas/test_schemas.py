import functools
import json
import re

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from fluxres import schemas
from fluxres.model.errors import InputError
from fluxres.model.jobspec import Demand, Jobspec, encode_jobspec
from fluxres.wire import typed
from fluxres.wire.message import REQUEST, Message, json_payload
from tests.messages import REQUESTS
from tests.shared import ROOT, corpus

EXAMPLES = [
    pytest.param(name, text, id=f"{page.stem}-{name}")
    for page in sorted((ROOT / "rfc").glob("*.md"))
    for name, text in re.findall(r"^```json *(\S*)\n(.*?)^```", page.read_text(), re.M | re.S)
]


@functools.cache
def validator(reference):
    """For a file, or a part of one: 'config.json', 'rpc.json#/$defs/resource.drain:request'."""
    names = (path.name for path in (ROOT / "fluxres/schemas").glob("*.json"))
    registry = Registry().with_resources(
        (name, Resource.from_contents(schemas.load(name))) for name in names
    )
    return Draft202012Validator({"$ref": reference}, registry=registry)


def faults(name, value):
    """An RPC is checked by its struct, or else by rpc-SERVICE.json or rpc.json."""
    topic, _, side = name.partition(":")
    if request := REQUESTS.get(topic):
        kind = request if side == "request" else typed.response_type(request)
        try:
            if kind is not type(None):
                typed.decode(Message(REQUEST, topic, json_payload(value)), kind)
        except (OSError, InputError) as error:
            return [str(error)]
        return []
    own = f"rpc-{name.partition('.')[0]}.json"
    rpcs = own if (ROOT / "fluxres/schemas" / own).exists() else "rpc.json"
    reference = f"{rpcs}#/$defs/{name}" if ":" in name else f"{name}.json"
    return [error.message for error in validator(reference).iter_errors(value)]


@pytest.mark.parametrize("path", sorted((ROOT / "fluxres/schemas").glob("*.json")), ids=str)
def test_each_schema_is_one(path):
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    assert list(meta.iter_errors(json.loads(path.read_text()))) == []


@pytest.mark.parametrize(("name", "text"), EXAMPLES)
def test_each_example_in_the_specs_fits_its_schema(name, text):
    assert faults(name, json.loads(text)) == []


def test_the_specs_have_examples_of_each_stream_and_of_events():
    names = {example.values[0] for example in EXAMPLES}
    assert names >= {f"resource.{s}:response" for s in ("discover", "monitor", "journal")} | {
        "event"
    }


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("resource.monitor:response", {"seq": 1, "inventory_seq": 1, "up": "0", "why": {}}),
        ("resource.drain:request", {"targets": 3}),
        ("event", {"timestamp": 1, "name": "down", "context": {"idset": "x", "seq": 1}}),
    ],
)
def test_the_schemas_refuse_what_is_wrong(name, value):
    assert faults(name, value)


@pytest.mark.parametrize(("path", "_"), corpus("R"))
def test_real_r_fits(path, _):
    assert faults("R", json.loads(path.read_text())) == []


def test_a_running_instance_keeps_to_the_schemas(instance, tmp_path):
    running = instance("--size", "3", "--hosts", "n[0-3]")
    client = running.client(1)
    jobspec = encode_jobspec(Jobspec(Demand(), ("true",), cwd=str(tmp_path)))
    exchanges = [
        *(
            ("resource.discover", {"format": name, "follow": False})
            for name in ("R", "by_rank", "xml", "jgf")
        ),
        ("job-manager.submit", {"jobspec": jobspec}),
        ("job-manager.wait", {"id": 1}),
        ("job-manager.list", {"all": True}),
        ("job-manager.cancel", {"all": True}),
        ("resource.drain", {"targets": "n1", "reason": "bad fan"}),
        ("resource.down", {"targets": "0"}),
        ("resource.undrain", {"targets": "0"}),
        ("resource.remove", {"targets": "n2"}),
        ("resource.restore", {"targets": "n2"}),
        ("resource.explain", {"targets": "0-1,3"}),
        ("resource.status", {}),
        ("resource.sched-status", {}),
        ("resource.monitor", {}),
        ("attr.get", {"name": "size"}),
    ]
    for topic, request in exchanges:
        assert faults(f"{topic}:request", request) == []
        with client.stream(topic, request) as responses:
            assert faults(f"{topic}:response", next(responses)) == [], topic
    names = set()
    for response in client.stream("resource.journal"):
        assert faults("resource.journal:response", response) == []
        names |= {event["name"] for event in response["events"]}
        if not response["events"]:
            break
    assert names >= {"restart", "discover", "drain", "undrain", "remove", "up", "down"}
