"""The flags that the queries share, and the snapshot and queues that those ask for."""

import errno
import sys
from collections.abc import Callable, Collection
from typing import NamedTuple

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import warn
from fluxres.cli.resource import past, saved
from fluxres.cli.resource.snapshot import Snapshot
from fluxres.client import Client
from fluxres.config.queues import Queues
from fluxres.model.errors import InputError, quote
from fluxres.model.idset import IdSet
from fluxres.wire.message import Json

SCHEDULER_STATES = ("free", "allocated", "up", "down", "all")


class Answer(NamedTuple):
    snapshot: Snapshot
    queues: Queues


def add_include(parser: Parser) -> None:
    parser.add_argument("-i", "--include", metavar="TARGETS", help="only these ranks or hosts")


def add_filters(parser: Parser) -> None:
    add_include(parser)
    parser.add_argument(
        "-q",
        "--queue",
        action="extend",
        type=lambda text: text.split(","),
        default=[],
        metavar="QUEUE,...",
        help="only the nodes of these queues",
    )
    parser.set_defaults(from_stdin=False, config_file=None)


def add_selection(parser: Parser, states: Collection[str], default: str) -> None:
    action = parser.add_argument(
        "-s",
        "--states",
        "--state",
        default=default,
        metavar="STATE,...",
        help=f"of {', '.join(states)}" + (default and f" (default: {default})"),
    )
    action.__dict__["offers"] = states  # For the shell's completion.
    add_filters(parser)
    parser.add_flag("--from-stdin", help="read a saved response, and ask no instance")
    parser.add_argument("--config-file", metavar="FILE", help="take the queues from this JSON")
    parser.add_json()


def add_skip_empty(parser: Parser) -> None:
    parser.add_flag("--skip-empty", help="leave out lines that have no node; -i implies it")
    parser.add_flag("--no-skip-empty", help="keep them in spite of -i")


def skips_empty(args: Args) -> bool:
    return bool(args.skip_empty or (args.include and not args.no_skip_empty))


def parse_states(text: str, valid: Collection[str]) -> list[str]:
    """A wrong state is no usage error, since Flux exits with 1 for it."""
    states = list(dict.fromkeys(text.lower().replace(",", " ").split() or [text]))
    for state in states:
        if state not in valid:
            raise InputError(f"no state {quote(state)}: use one of the {name_states(valid)}")
    return states


def name_states(valid: Collection[str]) -> str:
    return f"valid states: {','.join(valid)}"


def ask(
    args: Args,
    from_saved: Callable[[Json], Json],
    *,
    with_queues: bool = False,
    with_drains: bool = True,
    at: float | None = None,
) -> Answer:
    config: Json = {}
    if args.config_file:
        with open(args.config_file, encoding="utf-8") as file:
            config = saved.read_json(file, args.config_file)
    if args.from_stdin:
        snapshot = Snapshot(from_saved(saved.read_json(sys.stdin, "stdin")))
    else:
        with Client() as client:
            then = at is not None and past.ask(client, "resource.status-at", {"time": at})
            snapshot = Snapshot(then or client, with_drains=with_drains)
            if (with_queues or args.queue) and not args.config_file:
                config = _config_of(client)
    if doubt := snapshot.status.get("allocated_error"):
        warn(f"{doubt}. Until then, every node counts as allocated")
    queues = Queues(config)
    if args.queue:
        snapshot.shown &= IdSet.union_of(queues.ranks(q, snapshot.every) for q in args.queue)
    if args.include:
        snapshot.include(args.include)
    return Answer(snapshot, queues)


def ask_as_scheduler(args: Args, *, with_queues: bool = False) -> Answer:
    answer = ask(args, saved.from_sched_status, with_queues=with_queues, with_drains=False)
    answer.snapshot.tell_of_unknown(fail_if_all=True)
    return answer


def _config_of(client: Client) -> Json:
    try:
        return client.rpc("config.get")
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.EPERM):
            raise
        return {}
