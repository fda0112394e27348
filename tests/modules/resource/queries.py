"""What tests ask the resource module."""

from tests.instance import PATIENCE_S, wait_for


def events(client, since=None):
    """The eventlog so far."""
    found = []
    with client.stream("resource.journal", {"since": since}) as journal:
        while page := journal.next(PATIENCE_S)["events"]:
            found += page
    return found


def contexts(client, name):
    return [event["context"] for event in events(client) if event["name"] == name]


def status(client):
    return client.rpc("resource.status", timeout_s=PATIENCE_S)


def await_status(client, **wanted):
    wait_for(lambda: wanted.items() <= status(client).items())


def reasons(client):
    return {ranks: drain["reason"] for ranks, drain in status(client)["drain"].items()}


def order(client, verb, targets, reason=None, **more):
    return client.rpc(f"resource.{verb}", {"targets": targets, "reason": reason} | more)["seq"]


def configured(hosts):
    """Flags that give these hosts eight cores each, so that nothing is probed."""
    return "--conf", f'resource.config=[{{hosts="{hosts}", cores="0-7"}}]'
