"""Queue a job and print its id. When the command returns, the job is on disk.

Output goes to --output, or if there is any, to fluxres-ID.out in this folder.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.job import flags, tags
from fluxres.cli.job.waiting import Waiter, add_progress
from fluxres.cli.output import print_json
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.options import count
from fluxres.client.jobs.submit import submit_jobspec
from fluxres.model.errors import InputError
from fluxres.model.idset import EMPTY, IdSet
from fluxres.wire.errors import facts_of
from fluxres.wire.message import Json

EXAMPLE = """\
fluxres submit --mem 15G -t 1h make
fluxres submit --dependency afterok:12 --retry 2 ./analyse
fluxres submit --cc 1-500 --wait --output 'log.{cc}' ./test {cc}"""

MAX_JOBS = 200_000


class Request(NamedTuple):
    """One request to the instance. It makes a job for each id of `cc`, or for each item."""

    args: Args
    cc: IdSet = EMPTY
    items: list[str] | None = None
    follows: int = 0  # If it is not 0, the job waits for the one that is so many jobs earlier.


def configure(parser: Parser) -> None:
    flags.add_resources(parser)
    flags.add_scheduling(parser)
    flags.add_tasks(parser)
    add_copies(parser)
    flags.add_command(parser)


def add_copies(parser: Parser) -> None:
    """How many jobs there are, and what the command does once they are queued."""
    parser.add("--cc IDS", "one job for each id, which replaces {cc}; 1-99%%5 runs 5 at a time")
    parser.add("--bcc IDS", "the same, but without FLUXRES_JOB_CC")
    parser.add_flag("--wait", help="wait for the jobs, and exit with their highest status")
    parser.add_flag("--watch", help="wait, and show the output here, not in fluxres-ID.out")
    parser.add("--wait-event NAME", "wait until each job has had this event, such as start")
    add_progress(parser)
    parser.add("--log FILE", "write the ids, and the output of --watch, there")
    parser.add("--log-stderr FILE", "write the stderr of --watch there")
    parser.add_json()


def run(args: Args) -> int:
    return submit_all(args, lambda: copies_of(args))


def copies_of(args: Args) -> Iterator[Request]:
    if args.cc is not None and args.bcc is not None:
        raise UsageError("--cc and --bcc both name the copies: give one")
    flag, text = ("--cc", args.cc) if args.bcc is None else ("--bcc", args.bcc)
    if text is None:
        yield Request(args)
        return
    try:
        text, percent, most = text.partition("%")
        ids, follows = IdSet.parse(text, strict=False), count(1)(most) if percent else 0
    except InputError as error:
        raise UsageError(f"{flag}: {error}") from None
    if not 0 < len(ids) <= MAX_JOBS:
        raise UsageError(f"{flag} names {len(ids)} ids: name 1 to {MAX_JOBS}, as in 1-500")
    if args.cc and not follows and tags.instance_can_fill(args, sweep=False):
        yield Request(args, ids)
        return
    for cc in ids:
        own = IdSet([cc]) if args.cc else EMPTY
        yield Request(tags.Tags({"cc": cc}).fill(args), own, follows=follows)


def _jobspec_of(args: Args) -> Json:
    return flags.jobspec_of(args.command, flags.options_of(args))


def submit_all(
    args: Args,
    requests: Callable[[], Iterable[Request]],
    build: Callable[[Args], Json] = _jobspec_of,
) -> int:
    """Every request is checked before the first is sent. Returns the status to exit with."""
    for request in requests():
        jobspec = build(request.args)
        if args.dry_run:
            flags.print_jobspec(jobspec)
    if args.dry_run:
        return 0
    with JobClient() as client, contextlib.ExitStack() as closing:
        logs, waiter = _Logs(closing), Waiter(client, args)
        try:
            for request in requests():
                out, error = logs.fds_of(request.args)
                own = tags.in_array(request.args, waiter.ids[0]) if waiter.ids else request.args
                ids = _send(client, request, build(own), waiter.ids)
                waiter.add(ids, out, error)
                if not (args.quiet or args.json):
                    with open(out, "w", closefd=False) as file:
                        print("\n".join(map(str, ids)), file=file)
        finally:
            if args.json and waiter.ids:
                print_json(waiter.ids)
        if args.wait_event:
            return waiter.wait_for_event(args.wait_event)
        return waiter.wait(with_output=args.watch) if args.wait or args.watch else 0


def _send(client: JobClient, request: Request, jobspec: Json, earlier: list[int]) -> range:
    (args, cc, items, follows), options = request, flags.options_of(request.args)
    if 0 < follows <= len(earlier):
        entry = {"scheme": "afterany", "value": str(earlier[-follows])}
        jobspec["attributes"]["system"].setdefault("dependencies", []).append(entry)
    keep = {"keep": True} if args.watch else {}
    try:
        return submit_jobspec(client.broker, jobspec, options, cc=str(cc), items=items, **keep)
    except OSError as error:
        is_batch = "wrap" in vars(args)  # Its queue may come from the script.
        if args.queue and not is_batch and facts_of(error).get("unknown_queue"):
            error.strerror = f"{error.strerror}. If -q was to hide the ids, write --quiet"
        raise


class _Logs:
    """The files of --log and --log-stderr. Each is emptied once."""

    def __init__(self, closing: contextlib.ExitStack) -> None:
        self._closing, self._fds = closing, dict[str, int]()

    def fds_of(self, args: Args) -> tuple[int, int]:
        return self._open(args.log, 1), self._open(args.log_stderr or args.log, 2)

    def _open(self, path: str | None, usual: int) -> int:
        if path and path not in self._fds:
            self._fds[path] = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
            self._closing.callback(os.close, self._fds[path])
        return self._fds[path] if path else usual
