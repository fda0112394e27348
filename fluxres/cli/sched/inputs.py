"""Reads what a replay needs: the workload, the machine and its changes."""

import math
from typing import TYPE_CHECKING, NamedTuple

from fluxres.cli.arguments import Args
from fluxres.cli.output import warn
from fluxres.config.files import opened, read_text
from fluxres.config.policy import JobPolicy
from fluxres.config.sched import sched_timeout_s
from fluxres.model import Hostlist, InputError, ResourceSet
from fluxres.model.errors import count_of, inert
from fluxres.model.fairshare import Weights
from fluxres.model.sources import known_ranks
from fluxres.sched.replay.changes import Timeline
from fluxres.sched.replay.priorities import Rules
from fluxres.sched.replay.swf import read_swf
from fluxres.sched.replay.workload import Workload, more_nodes

if TYPE_CHECKING:
    from fluxres.config.site import Site
    from fluxres.model.graph import Graph

_MAX_EVENTLOG_BYTES = 256 * 2**20


class Inputs(NamedTuple):
    workload: Workload
    timeline: Timeline
    graph: "Graph | None"
    rules: Rules | None  # Of fair share.
    timeout_s: float  # After this long in one hook, a plugin counts as hung.


def read_inputs(args: Args) -> Inputs:
    site = _site(args) if args.config or args.conf else None
    workload, graph = _workload(args)
    if site and (configured := _configured(site)):
        workload.machine, graph = configured, site.graph
    elif site and (workload.machine is None or "resource" in site.config):
        raise InputError("the config gives no cores: add a [[resource.config]] entry")
    source = "the instance" if args.history else inert(args.trace)
    if not workload.entries:
        _fail_without_jobs(source, workload)
    if (machine := workload.machine) is None:
        mend = "add a line such as '; MaxProcs: 128', or give --config"
        raise InputError(f"{source} does not say how large its machine is: {mend}")
    if args.add_nodes:
        added = Hostlist.parse(f"added[1-{args.add_nodes}]")
        machine = machine.updated(more_nodes(machine, added))
    timeline = Timeline(machine._replace(starttime=0.0, expiration=0.0), workload.start)
    if args.events:
        _read_events(args.events, timeline, workload)
    workload.keep_what_fits(timeline.machine)
    if not workload.entries:
        _fail_without_jobs(source, workload)
    for line in workload.describe_skipped():
        warn(line)
    rules = _rules(site.policy if site else JobPolicy(), args.fair_share)
    return Inputs(workload, timeline, graph, rules, sched_timeout_s(site.config if site else {}))


def _rules(policy: JobPolicy, is_asked: bool) -> Rules | None:
    """Fair share holds if the flag or the config asks for it."""
    if not (policy.weights or is_asked):
        return None
    return Rules(
        policy.weights or Weights(),
        lambda name: account.shares if (account := policy.accounts.get(name)) else 1.0,
        lambda userid: policy.user(userid).shares,
    )


def _fail_without_jobs(source: str, workload: Workload) -> None:
    why = "; ".join(workload.describe_skipped()) or "give a workload, or a time, that has some"
    raise InputError(f"{source} has no job to replay: {why}")


def _workload(args: Args) -> "tuple[Workload, Graph | None]":
    if args.history:
        from fluxres.cli.sched.history import read_history

        return read_history(args.since, args.until)
    with opened(args.trace) as file:
        workload = read_swf(file)
        if args.since is not None or args.until is not None:
            if not workload.start:
                raise InputError("--since and --until need a date: add '; UnixStartTime: N' to it")
            first = (args.since or 0) - workload.start
            last = (math.inf if args.until is None else args.until) - workload.start
            workload.set_entries(e for e in workload.entries if first <= e.job.t_submit < last)
    return workload, None


def _site(args: Args) -> "Site":
    from fluxres.config.site import load_site

    return load_site(args.config, args.conf)


def _configured(site: "Site") -> ResourceSet | None:
    given = site.merged.given
    known = known_ranks(given) - site.excluded
    if known and (unknown := given.ranks - known - site.excluded):
        warn(f"left out {count_of(len(unknown), 'node')} for which the config gives no cores")
    return given.select(known) if known else None


def _read_events(path: str, timeline: Timeline, workload: Workload) -> None:
    with opened(path) as file:
        timeline.read(read_text(file, _MAX_EVENTLOG_BYTES).splitlines())
    last = max(entry.job.t_submit + entry.run_s for entry in workload.entries)
    if not any(change.time <= last for change in timeline.changes):
        warn(f"{path} changes nothing during the workload: check its times and event names")
