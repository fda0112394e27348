"""In a batch job or an allocation, ask the parent for more, wait for it, and print the new hosts.

They are a further job in the parent's queue, which ends with this instance or at its own limit.
"""

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.batch import slots
from fluxres.cli.job import flags
from fluxres.cli.job.waiting import time_limit
from fluxres.cli.output import print_json
from fluxres.client import Client

EXAMPLE = "fluxres grow -N 2 --timeout 10m || echo 'going on with what there is'"


def configure(parser: Parser) -> None:
    flags.add_slots(parser)
    add = parser.add
    add("-t --time-limit TIME", "keep them for this long (default: as long as this instance)")
    add("--requires QUERY", "only such nodes: 'fast and not host:n3'", action="append")
    add("-q --queue QUEUE", "the parent's queue to wait in (default: this instance's)")
    add("--timeout TIME", "give up after waiting this long", type=arguments.duration)
    parser.add_json()


def run(args: Args) -> None:
    options = slots.options_of(args)._replace(env={}, rlimit="-*", cwd="/")
    jobspec = flags.jobspec_of(["alloc"], options)
    with Client() as client, time_limit(args.timeout, "the parent gave nothing"):
        reply = client.rpc("parent.grow", {"jobspec": jobspec}, rank=0)
    if args.json:
        print_json(reply)
    else:
        print(reply["nodelist"])
