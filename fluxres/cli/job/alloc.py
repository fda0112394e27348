"""Get an allocation, start a child instance on it, and run COMMAND (or a shell) in that.

The child sees only the allocation's cores, GPUs and memory, ends when the allocation does, and
hears of the parent's drains. The command exits with COMMAND's status.
"""

import contextlib
import os
import sys

from fluxres.broker.settings import Parent, Settings
from fluxres.cli import start
from fluxres.cli.arguments import Args, Parser, add_conf
from fluxres.cli.job import flags, spread
from fluxres.cli.job.console import reason_teller, report
from fluxres.client import Client
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.submit import submit_jobspec
from fluxres.config.site import load_site
from fluxres.config.table import load_config
from fluxres.config.tree import tree_of
from fluxres.model.errors import InputError
from fluxres.model.rformat import decode_r
from fluxres.wire.message import Json

EXAMPLE = """\
fluxres alloc -N 2 -t 1h
fluxres alloc -n 8 --mem 2G --sched topo fluxres run -n 8 ./solve"""


def configure(parser: Parser) -> None:
    flags.add_slots(parser)
    flags.add_scheduling(parser)
    start.add_sched(parser)
    add_conf(parser)
    parser.add_rest("command", "COMMAND", help="what to run in the child instance")


def run(args: Args) -> int:
    load_config(None, args.conf)  # A typing error should not cost a wait in the queue.
    options = flags.options_of(args)._replace(env={}, rlimit="-*", cwd="/")
    jobspec = flags.jobspec_of(["alloc"], options)
    if args.dry_run:
        flags.print_jobspec(jobspec)
        return 0
    with JobClient() as client:
        id_, status = submit_jobspec(client, jobspec, options, mode="held").start, 1
        try:
            news = client.news_of(id_, on_slow=reason_teller(client, id_))
            first = next(item for item in news if "R" in item or "finish" in item)
            if "finish" in first:
                return report(first["finish"])
            status = _run_child(client, args, id_, first)
        finally:
            _give_back(client, id_, status)
        try:
            last = next(item["finish"] for item in news if "finish" in item)
        except OSError:
            print("fluxres: the parent instance has ended", file=sys.stderr)
            return status or 1
        return report(last)


def _run_child(client: JobClient, args: Args, id_: int, granted: Json) -> int:
    grant, simulate = decode_r(granted["R"]), granted["simulated"]
    os.environ.update(granted.get("environment", {}))
    level = int(client.attribute("instance-level")) + 1
    parent = Parent(client.attribute("local-uri"), id_, grant.ranks)
    if granted["spread"]:
        return start.launch(spread.launch_brokers(client, args.conf, grant, parent, level), args)
    size = 1 if simulate else grant.nnodes
    if size > start.MAX_SIZE:
        raise InputError(f"a child instance may have up to {start.MAX_SIZE} ranks: ask for fewer")
    site = load_site(None, args.conf, size=size, simulate=simulate, parent=grant)
    tree = tree_of(load_config(None, args.conf))
    settings = Settings(site, size, tree, quorum=size, level=level, parent=parent)
    return start.launch(settings, args)


def _give_back(client: Client, id_: int, status: int) -> None:
    try:
        client.rpc("job-manager.release", {"id": id_, "status": status})
    except OSError:  # It is still queued, or is over already.
        with contextlib.suppress(OSError):
            client.rpc("job-manager.cancel", {"ids": [id_]})
