"""Send a signal to the tasks of all your running jobs. Without --force, only count those jobs."""

import os
import signal

from fluxres.cli.arguments import Args, Parser, typed
from fluxres.cli.job import filters
from fluxres.cli.output import tell
from fluxres.client import Client
from fluxres.client.jobs.options import signal_number
from fluxres.model.errors import count_of
from fluxres.wire.message import Json

EXAMPLE = "fluxres job killall -f -s USR1"

_ANY_USER = 2**32 - 1


def configure(parser: Parser) -> None:
    usual = int(signal.SIGTERM)
    parser.add("-s --signal SIGNAL", "default: TERM", type=typed(signal_number), default=usual)
    add_scope(parser)


def add_scope(parser: Parser) -> None:
    filters.add_user(parser)
    parser.set_defaults(user=os.getuid())
    parser.add_flag("-f", "--force", help="do it")


def run(args: Args) -> None:
    ask_for_all(args, "job-manager.killall", {"signum": args.signal}, "signaled")


def ask_for_all(args: Args, topic: str, request: Json, done: str) -> None:
    scope = {"userid": _ANY_USER if args.user is None else args.user, "dry_run": not args.force}
    with Client() as client:
        count = client.rpc(topic, request | scope)["count"]
    if not count:
        tell("no job matches")
    elif args.force:
        tell(f"{done} {count_of(count, 'job')}")
    else:
        tell(f"matched {count_of(count, 'job')}, and changed nothing: add --force")
