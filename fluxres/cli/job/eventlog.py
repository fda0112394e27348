"""Print a job's events (RFC 21), from its submission on."""

import json
from collections.abc import Callable, Iterator

from fluxres.cli.arguments import Args, Parser, one_of
from fluxres.cli.eventformat import TIME_FORMATS, EventFormatter, compact_json
from fluxres.cli.job.ids import add_id
from fluxres.cli.output import in_color
from fluxres.client.jobs.connection import JobClient
from fluxres.model.eventlog import Event
from fluxres.wire.message import Json

EXAMPLE = "fluxres job eventlog -H 12\nfluxres job eventlog --follow --format json 12"

_LOGS = {"exec": "guest.exec.eventlog", "output": "guest.output", "input": "guest.input"}


def configure(parser: Parser) -> None:
    add_id(parser)
    add_formats(parser)
    parser.add_flag("-F", "--follow", help="go on until the job has ended")


def add_formats(parser: Parser) -> None:
    parser.add("-f --format FORMAT", "text (default) or json", type=one_of(["text", "json"]))
    parser.add("-T --time-format FORMAT", ", ".join(TIME_FORMATS), type=one_of(TIME_FORMATS))
    parser.add_flag("-H", "--human", help="the same as --time-format human")
    parser.add_color()
    parser.add("-p --path LOG", "another of the job's logs: exec or output", default="")


def run(args: Args) -> None:
    show = printer(args)
    with JobClient() as client:
        for event in events_of(client, args.id, args.path, follow=args.follow):
            show(event)


def printer(args: Args) -> Callable[[Json], None]:
    if args.format == "json":
        return lambda event: print(compact_json(event), flush=True)
    time_format = args.time_format or ("human" if args.human else "raw")
    formatter = EventFormatter(time_format, color=in_color(args.color))
    return lambda event: print(formatter.line(Event.from_json(event)), flush=True)


def events_of(client: JobClient, job_id: int, log: str = "", *, follow: bool) -> Iterator[Json]:
    if log not in ("", "eventlog"):
        yield from _other_events(client, job_id, _LOGS.get(log, log), follow)
        return
    request = {"id": job_id, "follow": follow, "skip": 0}
    for page in client.responses("job-manager.eventlog", request):
        request["skip"] += len(page["events"])
        yield from page["events"]


def _other_events(client: JobClient, job_id: int, path: str, follow: bool) -> Iterator[Json]:
    if follow:
        watch = {"id": job_id, "path": path, "flags": 0}
        texts = (
            response["event"] for response in client.broker.stream("job-info.eventlog-watch", watch)
        )
        yield from (json.loads(line) for text in texts for line in text.splitlines())
    else:
        text = client.rpc("job-info.lookup", {"id": job_id, "keys": [path], "flags": 0})[path]
        yield from map(json.loads, text.splitlines())
