"""`fluxres queue`: the arguments and the report that its commands share."""

from fluxres.cli.arguments import Args, Parser
from fluxres.client import Client
from fluxres.model.errors import inert


def add_switch(parser: Parser, *, with_reason: bool) -> None:
    if with_reason:
        parser.add("-m --message TEXT", "the reason, which users are then told", default="")
    parser.add_flag("-a", "--all", help="every queue")
    parser.add_flag("--quiet", help="do not print the new state")
    parser.add_flag("-v", "--verbose", help="count the jobs too")


def switch(args: Args, topic: str, **request: object) -> None:
    with Client() as client:
        client.rpc(topic, request)
        if not args.quiet:
            print_status(client, verbose=args.verbose)


def print_status(client: Client, *, verbose: bool) -> None:
    """In Flux's words, which scripts look for."""
    state = client.rpc("job-manager.queue-status")
    for text, reason in [
        (f"Job submission is {'enabled' if state['enable'] else 'disabled'}", "disable_reason"),
        (f"Scheduling is {'started' if state['start'] else 'stopped'}", "stop_reason"),
    ]:
        print(inert(f"{text}: {state[reason]}" if state.get(reason) else text))
    if verbose:
        print(f"{state['queued']} queued jobs\n{state['running']} running jobs")
