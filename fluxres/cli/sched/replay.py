"""Run schedulers over a workload in virtual time, and compare them.

The workload is a log in the Standard Workload Format (SWF), plain or gzipped,
or this instance's ended jobs. Nothing is started or changed.
"""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import Column, counts_line, print_json, print_table, warn, write_csv
from fluxres.config.sched import DEFAULT_SCHEDULER
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, count_of, inert, quote

if TYPE_CHECKING:
    from fluxres.cli.sched.inputs import Inputs
    from fluxres.sched.replay.run import Replayed

EXAMPLE = """\
fluxres sched replay KTH-SP2.swf.gz --sched easy --sched ./mine.py --plot waits.png
fluxres sched replay --history --since -30d --add-nodes 10
fluxres sched replay --history --swf last-year.swf"""

NOTES = """\
SLOWDOWN is the mean of max(1, (wait + run) / max(run, 10 s)). FAIRNESS is
Jain's index of the users' mean slowdowns: 1 if all are equal. UTILIZATION is
the share of all cores that was busy, from the first submission to the last
end. --json adds percentiles, and counts of jobs that did not run to their end.

An SWF job asks for field 8's processors, else field 5's, anywhere on the
machine. It runs for field 4's seconds, or until field 9's limit. Its memory
and dependencies are not read. Rows that cannot be used are counted on stderr.
The machine is the header's MaxProcs, spread over its MaxNodes. A log may have
5,000,000 lines.

With --history, a job keeps its whole demand and its last run's length, and
arrives when its dependencies were met. Pools and users' limits are left out.

--events reads JSON lines, as from 'fluxres resource eventlog --json' or Flux:
{"timestamp": 3600, "name": "drain", "context": {"idset": "0-3"}}
A timestamp below 100,000,000 counts from the start of the workload. drain and
down let jobs finish; offline and remove kill or requeue them; undrain, online
and up end that. Hosts come with join, and windows with maintenance-add.

A --config that turns fair share on gives its weights and shares too."""

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def configure(parser: Parser) -> None:
    path, past = arguments.path, arguments.past_time
    parser.add("trace FILE", "an SWF log, or - for stdin", nargs="?", type=path)
    parser.add(
        "--sched NAME",
        "a scheduler to run, as NAME or PATH, then ,KEY=VALUE for each parameter. "
        f"Give it several times to compare (default: {DEFAULT_SCHEDULER})",
        action="append",
        type=arguments.scheduler,
    )
    parser.add_flag("--history", help="replay the instance's ended jobs, on its nodes")
    parser.add("--since TIME", "leave out the jobs submitted before TIME", type=past)
    parser.add("--until TIME", "leave out the jobs submitted from TIME on", type=past)
    parser.add("--config PATH", "take the machine from this config", type=path)
    arguments.add_conf(parser)
    parser.add("--add-nodes N", "add N nodes of the commonest kind", type=arguments.whole_number(1))
    parser.add("--events FILE", "drains, failures and growth: a resource eventlog", type=path)
    parser.add_flag("--fair-share", help="give jobs their priority from their users' past use")
    parser.add_json()
    parser.add("--csv FILE", "write each job's record; - is stdout", type=path)
    parser.add("--plot FILE", "draw occupancy and waits, as .png, .svg or .pdf", type=path)
    parser.add("--swf FILE", "write the workload as SWF; replay it only with --sched", type=path)


def run(args: Args) -> None:
    _check(args)
    from fluxres.cli.sched.inputs import read_inputs
    from fluxres.sched.loader import load
    from fluxres.sched.replay import metrics, swf

    specs = args.sched or ([] if args.swf else [DEFAULT_SCHEDULER])
    with contextlib.redirect_stdout(sys.stderr):  # What a plugin prints must not spoil the JSON.
        plugins = [load(spec) for spec in specs]
    draw = _import_plot() if args.plot else None
    inputs = read_inputs(args)
    workload, timeline = inputs.workload, inputs.timeline
    if args.swf:
        with _created(args.swf) as file:
            file.writelines(swf.swf_lines(workload, timeline.machine))
    summaries, results = list[dict[str, Any]](), []
    for spec, plugin in zip(specs, plugins, strict=True):
        name, began = _short(spec), time.process_time()
        replayed = _replay(name, plugin, inputs)
        summary = {"scheduler": name} | metrics.summarize(replayed, workload, timeline)
        summaries.append(summary | {"cpu_s": round(time.process_time() - began, 3)})
        results += [(name, replayed)] if args.csv or draw else []
        for key, fate in [("unstarted", "never started"), ("denied", "denied")]:
            if count := summaries[-1][key]:
                warn(f"{name} {fate} {count_of(count, 'job')}, which its figures leave out")
    if args.json:
        print_json(summaries)
    elif summaries and "-" not in (args.csv, args.swf):
        print(f"{count_of(len(workload.entries), 'job')} on {counts_line(timeline.machine)}")
        _print(summaries)
    if args.csv:
        with _created(args.csv) as file:
            write_csv(file, [metrics.CSV_COLUMNS])
            for name, replayed in results:
                write_csv(file, metrics.job_rows(name, replayed, workload))
    if draw:
        figure = draw([(name, r.records) for name, r in results], timeline.machine.ncores)
        figure.savefig(args.plot)


def _check(args: Args) -> None:
    if bool(args.trace) == args.history:
        raise UsageError("name one workload: an SWF file, or --history")
    if [args.json, args.csv == "-", args.swf == "-"].count(True) > 1:
        raise UsageError("only one of --json, --csv and --swf can go to stdout: name a file")
    if args.swf and not args.sched and (args.json or args.csv or args.plot):
        raise UsageError("--swf alone replays nothing: add --sched NAME")
    if args.plot and not args.plot.lower().endswith(_PLOT_SUFFIXES):
        raise UsageError(f"--plot {quote(args.plot)}: end its name in .png, .svg or .pdf")
    taken = {os.path.realpath(path) for path in (args.trace, args.events, args.config) if path}
    for path in filter(None, {args.csv, args.plot, args.swf} - {"-"}):
        if os.path.realpath(path) in taken or [args.csv, args.plot, args.swf].count(path) > 1:
            raise UsageError(f"{quote(path)} is named twice: write to another file")
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise InputError(f"cannot write {inert(path)}: there is no folder {inert(folder)}")
    for spec in args.sched or ():
        if spec == "none" or spec.startswith("flux:"):
            raise UsageError(f"{quote(spec)} cannot be replayed: name a Python plugin")


def _short(spec: str) -> str:
    """A file in or below the working folder is named from there."""
    return spec.removeprefix(os.getcwd().rstrip(os.sep) + os.sep)


def _import_plot() -> Callable[..., Any]:
    try:
        from fluxres.sched.replay.plot import draw
    except ImportError:
        raise InputError("--plot needs matplotlib: run pip install 'fluxres[plot]'") from None
    return draw


@contextlib.contextmanager
def _created(path: str) -> Iterator[Any]:
    if path == "-":
        yield sys.stdout
    elif path.lower().endswith(".gz"):
        import gzip

        with gzip.open(path, "wt", encoding="utf-8") as compressed:
            yield compressed
    else:
        with open(path, "w", encoding="utf-8") as file:
            yield file


def _replay(name: str, plugin: Any, inputs: "Inputs") -> "Replayed":
    from fluxres.sched.harness import BadDecisionError
    from fluxres.sched.loader import blame, files_of
    from fluxres.sched.main import collect_rarely
    from fluxres.sched.replay.run import replay
    from fluxres.sched.watchdog import interrupting_hangs

    collect_rarely()
    workload, timeline, graph, rules, timeout_s = inputs
    with _progress(name, len(workload.entries)) as report, contextlib.redirect_stdout(sys.stderr):
        try:
            with interrupting_hangs(timeout_s):
                return replay(plugin, workload, timeline, graph, report, rules)
        except BadDecisionError as error:
            raise InputError(f"{name}: {error}") from None
        except (Exception, SystemExit) as error:
            where = blame(error, files_of(plugin), name)
            raise InputError(f"at {plugin.now:.0f} s of the replay: {where}") from None


@contextlib.contextmanager
def _progress(name: str, jobs: int) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task(escape(inert(name)), total=jobs)
        yield lambda done: progress.update(task, completed=done)


def _print(summaries: list[dict[str, Any]]) -> None:
    columns: list[tuple[str, str, Callable[[Any], object]]] = [
        ("JOBS", "jobs", str),
        ("MEAN-WAIT", "mean_wait_s", format_duration),
        ("P95-WAIT", "p95_wait_s", format_duration),
        ("MAX-WAIT", "max_wait_s", format_duration),
        ("SLOWDOWN", "mean_bounded_slowdown", "{:.2f}".format),
        ("FAIRNESS", "fairness", "{:.2f}".format),
        ("UTILIZATION", "utilization", "{:.1%}".format),
    ]
    columns += [(k.upper(), k, str) for k in ("requeued", "killed") if any(s[k] for s in summaries)]
    rows = [
        [s["scheduler"], *("-" if s[key] is None else show(s[key]) for _, key, show in columns)]
        for s in summaries
    ]
    titles = [Column(title, right=True) for title, _, _ in columns]
    print_table(["SCHEDULER", *titles], rows)
