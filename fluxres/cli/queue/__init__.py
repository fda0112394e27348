"""`fluxres queue`: the arguments and the report that its commands share."""

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.client import Client
from fluxres.model.errors import inert
from fluxres.wire.message import Json


def add_queue(parser: Parser) -> None:
    parser.add("name QUEUE", "the queue, if there are named ones", nargs="?", default="")
    parser.add("-q --queue QUEUE", "the same", default="")


def queue_of(args: Args) -> Json:
    """The key of a request that names the queue."""
    if args.name and args.queue:
        raise UsageError("name one queue")
    return {"name": name} if (name := args.name or args.queue) else {}


def add_switch(parser: Parser, *, with_reason: bool) -> None:
    add_queue(parser)
    if with_reason:
        parser.add("-m --message TEXT", "the reason, which users are then told", default="")
    parser.add_flag("-a", "--all", help="every queue")
    parser.add_flag("--quiet", help="do not print the new state")
    parser.add_flag("-v", "--verbose", help="count the jobs too")


def switch(args: Args, topic: str, **request: object) -> None:
    if args.all and queue_of(args):
        raise UsageError("name a queue or give --all, and not both")
    with Client() as client:
        client.rpc(topic, request | queue_of(args) | {"all": args.all})
        if not args.quiet:
            print_status(client, args)


def states_of(client: Client, args: Args) -> dict[str, Json]:
    """By the queue's name, which is empty if queues have none."""
    names = list(queue_of(args).values()) or client.rpc("job-manager.queue-list")["queues"] or [""]
    return {name: client.rpc("job-manager.queue-status", {"name": name}) for name in names}


def print_status(client: Client, args: Args) -> None:
    """In Flux's words, which scripts look for."""
    for name, state in states_of(client, args).items():
        lines = [
            f"{text}: {state[reason]}" if state.get(reason) else text
            for text, reason in [
                (
                    f"Job submission is {'enabled' if state['enable'] else 'disabled'}",
                    "disable_reason",
                ),
                (f"Scheduling is {'started' if state['start'] else 'stopped'}", "stop_reason"),
            ]
        ]
        if args.verbose:
            lines += [f"{state['queued']} queued jobs", f"{state['running']} running jobs"]
        for line in lines:
            print(inert(f"{name}: {line}" if name else line))
