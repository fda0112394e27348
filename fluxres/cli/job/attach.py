"""Show a job's output from its start, follow it to the job's end, and exit with its status.

Ctrl-C leaves the job running. A job that takes input gets this command's stdin.
"""

import threading

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, whole_number
from fluxres.cli.job.console import Console, Output, add_wait_event, is_interactive
from fluxres.cli.job.ids import add_id
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.follow import output_so_far
from fluxres.wire.message import Json

EXAMPLE = "fluxres job attach 12"


def configure(parser: Parser) -> None:
    add_id(parser)
    parser.add_flag(
        "-l", "--label-io", help="put the task's number before lines that are not filed"
    )
    parser.add_flag("-r", "--read-only", help="do not pass stdin on")
    parser.add("-i --stdin-ranks IDS", "pass stdin on to these tasks only", type=arguments.idset)
    parser.add_flag("-E", "--show-events", help="print the job's events on stderr")
    parser.add_flag("-X", "--show-exec", help="print its shells' events on stderr")
    parser.add("--tail N", "of the output so far, only the last N lines", type=whole_number(0))
    add_wait_event(parser, "-w --wait-event")
    for names in (
        ["-u", "--unbuffered"],
        ["-q", "--quiet"],
        ["-v", "--verbose"],
        ["--show-status"],
    ):
        parser.add_flag(*names, help="taken for Flux's sake: it asks for what happens anyway")


def run(args: Args) -> int:
    with JobClient() as client:
        details = client.rpc("job-manager.lookup", {"id": args.id})
        console = Console(client, args.id)
        system = details["jobspec"].get("attributes", {}).get("system", {})
        shell = system.get("shell", {}).get("options", {})
        if details["takes_input"] and not ("input" in shell or args.read_only):
            console.pass_input_on(args.stdin_ranks, terminal=is_interactive(shell))
        output = Output(label=args.label_io)
        if args.tail is not None and details["tasks"]:
            output.skip(*_all_but_last(args.tail, client, details["tasks"]))
        logs = ["eventlog"] * args.show_events + ["exec"] * args.show_exec
        printers = [
            threading.Thread(
                target=_show_events, args=[client.another(), args.id, log], daemon=True
            )
            for log in logs
        ]
        for printer in printers:
            printer.start()
        status = console.show(output, files=True)
        for printer in printers:
            printer.join()
        return status


def _all_but_last(count: int, client: JobClient, tasks: Json) -> tuple[int, int]:
    """How many lines of stdout and of stderr come before the last `count` of each."""
    lines, is_open = {1: 0, 2: 0}, {1: False, 2: False}
    for chunk in output_so_far(client, tasks):
        lines[chunk.stream] += chunk.data.count(b"\n")
        is_open[chunk.stream] = not chunk.data.endswith(b"\n")
    out, error = (max(lines[n] + (is_open[n] and count > 0) - count, 0) for n in (1, 2))
    return out, error


def _show_events(client: JobClient, job_id: int, log: str) -> None:
    import contextlib
    import sys

    from fluxres.cli.eventformat import EventFormatter
    from fluxres.cli.job.eventlog import events_of
    from fluxres.model.eventlog import Event

    formatter = EventFormatter("offset", color=False)
    with client, contextlib.suppress(OSError):  # The main thread meets the same error.
        for event in events_of(client, job_id, log, follow=True):
            sys.stderr.write(f"{formatter.line(Event.from_json(event))}\n")
