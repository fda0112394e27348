"""Wait until a job has had an event, and print it. The status is 1 if the job ends without one."""

import errno
import json

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, whole_number
from fluxres.cli.job import eventlog
from fluxres.cli.job.ids import add_id
from fluxres.cli.job.waiting import time_limit
from fluxres.client.jobs.connection import JobClient
from fluxres.model.errors import quote
from fluxres.wire.message import Json

EXAMPLE = "fluxres job wait-event -t 10m 12 start"


def configure(parser: Parser) -> None:
    add_id(parser)
    parser.add("event EVENT", "its name, such as start, finish or clean", type=str.strip)
    eventlog.add_formats(parser)
    parser.add("-t --timeout TIME", "give up after this long", type=arguments.duration)
    parser.add("-m --match-context KEY=VALUE", "only an event with this", action="append")
    parser.add("-c --count N", "wait for N such events", type=whole_number(1), default=1)
    parser.add_flag("-q", "--quiet", help="do not print the event")
    parser.add_flag("-v", "--verbose", help="print the events before it too")
    parser.add_flag("-W", "--waitcreate", help="wait for the log to exist, as is done anyway")


def run(args: Args) -> None:
    show, left = eventlog.printer(args), args.count
    with JobClient() as client, time_limit(args.timeout, f"job {args.id} had no such event"):
        for event in eventlog.events_of(client, args.id, args.path, follow=True):
            left -= event["name"] == args.event and _matches(event, args.match_context or [])
            if not args.quiet if left == 0 else args.verbose:
                show(event)
            if left == 0:
                return
    raise OSError(errno.ENODATA, f"job {args.id} has ended without the event {quote(args.event)}")


def _matches(event: Json, conditions: list[str]) -> bool:
    context = event.get("context", {})
    pairs = (condition.partition("=")[::2] for condition in conditions)
    return all(k in context and v in (context[k], json.dumps(context[k])) for k, v in pairs)
