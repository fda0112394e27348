"""Say how long the instance has run, its size, and how many nodes are drained or offline."""

import time

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.client import Client
from fluxres.model.duration import format_duration
from fluxres.model.idset import IdSet
from fluxres.process.users import user_name
from fluxres.wire.message import Json

EXAMPLE = "fluxres uptime"

_QUEUE_NOTES = ("submit_disabled", "scheduler_stopped")


def configure(parser: Parser) -> None:
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        facts = _facts(client)
    if args.json:
        print_json(facts)
        return
    parts = [
        f" {time.strftime('%T')} {facts['state']} {format_duration(facts['seconds'])}",
        f"owner {user_name(facts['owner'])}",
        f"depth {facts['depth']}",
        f"size {facts['size']}",
        *(f"{facts[key]} {key}" for key in ("drained", "offline") if facts[key]),
    ]
    print(*parts, sep=",  ")
    if notes := [key.replace("_", " ") for key in _QUEUE_NOTES if facts[key]]:
        print("  " + ",  ".join(notes))


def _facts(client: Client) -> Json:
    size = int(client.attribute("size"))
    online = IdSet.parse(client.rpc("groups.get", {"name": "broker.online"}, rank=0)["members"])
    drained = IdSet.union_of(map(IdSet.parse, client.rpc("resource.status")["drain"]))
    names = client.rpc("job-manager.queue-list")["queues"]
    asks = [{"name": name} for name in names] or [{}]
    queues = [client.rpc("job-manager.queue-status", ask) for ask in asks]
    return {
        "state": client.rpc("state-machine.get")["state"],
        "seconds": max(0, time.time() - float(client.attribute("broker.starttime", rank=0))),
        "owner": int(client.attribute("security.owner")),
        "depth": int(client.attribute("instance-level")),
        "size": size,
        "drained": len(drained),
        "offline": size - len(online),
        "submit_disabled": not any(queue["enable"] for queue in queues),
        "scheduler_stopped": not any(queue["start"] for queue in queues),
    }
