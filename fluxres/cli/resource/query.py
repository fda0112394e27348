"""The flags that the queries share, and the snapshot and queues that they select."""

import sys
from collections.abc import Callable, Collection
from typing import NamedTuple

from fluxres.cli.arguments import Args, Parser, suggesting
from fluxres.cli.instance import ask_history
from fluxres.cli.output import warn
from fluxres.cli.resource import stdin
from fluxres.cli.resource.groups import add_groups, config_of, ranks_under_flag
from fluxres.cli.resource.snapshot import Snapshot
from fluxres.client import Client
from fluxres.config.queues import Queues
from fluxres.model.errors import InputError, quote
from fluxres.model.idset import IdSet
from fluxres.wire.message import Json

SCHEDULER_STATES = ("free", "allocated", "up", "down", "all")


class Selection(NamedTuple):
    snapshot: Snapshot
    queues: Queues


def add_include(parser: Parser) -> None:
    parser.add("-i --include TARGETS", "only these ranks or hosts")


def add_filters(parser: Parser) -> None:
    add_include(parser)
    add_groups(parser)
    parser.set_defaults(from_stdin=False, config_file=None)


def add_selection(parser: Parser, states: Collection[str], default: str) -> None:
    help = f"of {', '.join(states)}" + (default and f" (default: {default})")
    parser.add("-s --states --state STATE,...", help, default=default, type=suggesting(states, str))
    add_filters(parser)
    parser.add_flag("--from-stdin", help="read a saved response, and ask no instance")
    parser.add("--config-file FILE", "take the queues from this JSON")
    parser.add_json()


def add_skip_empty(parser: Parser) -> None:
    parser.add_flag("--skip-empty", help="leave out lines that have no node; -i implies it")
    parser.add_flag("--no-skip-empty", help="keep them in spite of -i")


def skips_empty(args: Args) -> bool:
    return bool(args.skip_empty or (args.include and not args.no_skip_empty))


def parse_states(text: str, valid: Collection[str]) -> list[str]:
    """The states that -s names. A wrong one is an InputError, because Flux exits with 1 for it."""
    states = list(dict.fromkeys(text.lower().replace(",", " ").split() or [text]))
    for state in states:
        if state not in valid:
            raise InputError(f"no state {quote(state)}: use one of the {name_states(valid)}")
    return states


def name_states(valid: Collection[str]) -> str:
    return f"valid states: {','.join(valid)}"


def select(
    args: Args,
    from_saved: Callable[[Json], Json],
    *,
    with_queues: bool = False,
    with_drains: bool = True,
    at: float | None = None,
) -> Selection:
    """Get the snapshot, as it is now or as it was `at`, and apply --queue and --include to it."""
    config: Json = {}
    if args.config_file:
        with open(args.config_file, encoding="utf-8") as file:
            config = stdin.read_json(file, args.config_file)
    if args.from_stdin and args.under:
        raise InputError("--under needs an instance's graph: leave out --from-stdin")
    if args.from_stdin:
        snapshot = Snapshot(from_saved(stdin.read_json(sys.stdin, "stdin")))
    else:
        with Client() as client:
            if at is None:
                snapshot = Snapshot.fetch(client, with_drains=with_drains)
            else:
                snapshot = Snapshot(ask_history("resource.status-at", {"time": at}))
            if (with_queues or args.queue) and not args.config_file:
                config = config_of(client)
            if args.under:
                snapshot.shown &= ranks_under_flag(client, args.under)
    if snapshot.allocated_error:
        warn(f"{snapshot.allocated_error}. Until then, every node counts as allocated")
    queues = Queues(config)
    if args.queue:
        snapshot.shown &= IdSet.union_of(queues.ranks(q, snapshot.every) for q in args.queue)
    if args.include:
        snapshot.include(args.include)
    return Selection(snapshot, queues)


def select_for_scheduler(args: Args, *, with_queues: bool = False) -> Selection:
    """Like `select`, for the queries that count resources and show no drains."""
    selection = select(args, stdin.from_sched_status, with_queues=with_queues, with_drains=False)
    selection.snapshot.warn_of_unknown(fail_if_all=True)
    return selection
