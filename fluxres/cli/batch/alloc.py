"""Get an allocation, start a child instance on it, and run COMMAND (or a shell) in that.

The child sees only the allocation's cores, GPUs and memory, ends when the allocation does, and
hears of the parent's drains. The command exits with COMMAND's status. With --bg, the child runs on
the allocation with no client, until 'fluxres proxy ID fluxres shutdown' or a cancel.
"""

import contextlib
import os

from fluxres.broker.settings import Parent, Settings
from fluxres.cli import start
from fluxres.cli.arguments import Args, Parser, add_conf
from fluxres.cli.batch import child, slots, spread
from fluxres.cli.batch.conf import settings_of
from fluxres.cli.batch.local import LocalShell, broker_settings
from fluxres.cli.job import flags
from fluxres.cli.job.console import Console, Output, reason_teller, report
from fluxres.cli.output import tell
from fluxres.client import Client
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.jobspec import environment_of
from fluxres.client.jobs.submit import submit_jobspec
from fluxres.config.site import load_site
from fluxres.config.table import load_config
from fluxres.config.tree import tree_of
from fluxres.model.errors import InputError
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.topology.masks import GivenGpus, Gpu
from fluxres.wire.message import Json

EXAMPLE = """\
fluxres alloc -N 2 -t 1h
fluxres alloc -n 8 --mem 2G --sched topo fluxres run -n 8 ./solve"""


def configure(parser: Parser) -> None:
    flags.add_slots(parser)
    flags.add_scheduling(parser)
    flags.add_environment(parser)
    flags.add_shell(parser)
    parser.add_flag("--bg", help="print the job's id once the child is up, and leave it running")
    parser.add_argument("-v", "--verbose", action="count", help="say what the job's id is")
    start.add_sched(parser)
    add_conf(parser)
    parser.add("--broker-opts OPTS", "as in Flux: -SNAME=VALUE, with commas", action="append")
    parser.add_rest("command", "COMMAND", help="what to run in the child instance")


def run(args: Args) -> int:
    args.conf, args.broker_opts = [*settings_of(args.conf), *broker_settings(args)], None
    load_config(None, args.conf)  # A typing error should not cost a wait in the queue.
    if args.bg:
        return _in_background(args)
    options = slots.options_of(args)
    environment, shell = environment_of(options).variables, LocalShell(options)
    jobspec = flags.jobspec_of(["alloc"], options._replace(env={}, rlimit="-*", cwd="/"))
    os.chdir(args.cwd or ".")
    if args.dry_run:
        flags.print_jobspec(jobspec)
        return 0
    with JobClient() as client:
        id_, status = submit_jobspec(client.broker, jobspec, options, mode="held").start, 1
        if args.verbose:
            tell(f"job {id_} was submitted")
        try:
            news = client.news_of(id_, on_slow=reason_teller(client, id_))
            first = next(item for item in news if "R" in item or "finish" in item)
            if "finish" in first:
                return report(first["finish"])
            with shell.applied(decode_r(first["R"]).expiration) as variables:
                status = _run_child(client, args, id_, first, environment | variables)
        finally:
            _give_back(client, id_, status)
        try:
            last = next(item["finish"] for item in news if "finish" in item)
        except OSError:
            tell("the parent instance has ended")
            return status or 1
        return report(last)


def _run_child(
    client: JobClient, args: Args, id_: int, granted: Json, environment: dict[str, str]
) -> int:
    grant, simulate = decode_r(granted["R"]), granted["simulated"]
    environment |= granted.get("environment", {}) | child.enclosing_variables(id_)
    environment |= _gpu_variables(
        client.broker, EMPTY if granted["spread"] else _gpus_of(grant), environment
    )
    level = int(client.broker.attribute("instance-level")) + 1
    parent = Parent(client.broker.attribute("local-uri"), id_, grant.ranks)
    if granted["spread"]:
        settings = spread.launch_brokers(client, args.conf, grant, parent, level)
    else:
        settings = _on_this_machine(args, grant, simulate)._replace(level=level, parent=parent)
    site = child.with_parents_graph(settings.site, client, grant)
    return start.launch(settings._replace(site=site), args, environment)


def _on_this_machine(args: Args, grant: ResourceSet, simulate: bool) -> Settings:
    size = 1 if simulate else grant.nnodes
    if size > start.MAX_SIZE:
        raise InputError(f"a child instance may have up to {start.MAX_SIZE} ranks: ask for fewer")
    site = load_site(None, args.conf, size=size, simulate=simulate, parent=grant)
    tree = tree_of(load_config(None, args.conf))
    return Settings(site, size, tree, quorum=size)


def _gpus_of(grant: ResourceSet) -> IdSet:
    return grant.shape_of(grant.ranks.first).gpus


def _gpu_variables(client: Client, ids: IdSet, environment: dict[str, str]) -> dict[str, str]:
    """COMMAND sees these GPUs of this machine, and no other."""
    devices = client.rpc("exec.cpus") if ids else {}
    given = GivenGpus(
        [Gpu(*fields) for fields in devices.get("gpus", ())], devices.get("masks", {})
    )
    return given.task_environment(ids, environment)


def _in_background(args: Args) -> int:
    from fluxres.cli.batch import instance_jobspec
    from fluxres.cli.job.eventlog import events_of

    args.job_name = args.job_name or "alloc"
    jobspec = instance_jobspec(args, args.conf, ["--"] if args.command else ["-Sbroker.rc2_none"])
    if args.dry_run:
        flags.print_jobspec(jobspec)
        return 0
    with JobClient() as client:
        id_ = submit_jobspec(client.broker, jobspec, flags.options_of(args), keep=True).start
        try:
            if any(event["name"] == "memo" for event in events_of(client, id_, follow=True)):
                print(id_)
                return 0
        except KeyboardInterrupt:
            client.rpc("job-manager.cancel", {"ids": [id_]})
            raise
        return Console(client, id_).show(Output({1: 2, 2: 2}), files=True)


def _give_back(client: JobClient, id_: int, status: int) -> None:
    try:
        client.insist("job-manager.release", {"id": id_, "status": status})
    except OSError:  # It is still queued, or is over already.
        with contextlib.suppress(OSError):
            client.rpc("job-manager.cancel", {"ids": [id_]})
