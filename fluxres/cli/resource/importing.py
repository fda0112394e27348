"""Take over the drains and undrains of a Flux resource eventlog, with their original times.

Hosts are matched by name. Drains made here stay as they are, and events that were imported before
are skipped. A damaged line imports nothing, unless --skip-damaged is given.
"""

import gc

from msgspec.structs import replace

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json, warn
from fluxres.client import Client
from fluxres.config.files import opened
from fluxres.model.errors import InputError, brief, describe, inert
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.modules.resource.flux_log import Entry, Translator, check_whole, decode_line
from fluxres.wire import typed
from fluxres.wire.message import Json

EXAMPLE = """\
(flux kvs get --raw resource.eventlog; flux kvs get checkpoint.resource) > flux.log
fluxres resource import --dry-run flux.log"""
NOTES = """
The output of `flux resource eventlog -f json` is read too. A journal that starts with `truncate` is
refused unless a later checkpoint is with it. The drain of a host that the instance lacks takes
effect when the host comes. An imported undrain lifts only imported drains.

In old logs, an event with no nodelist means the ranks of the log's last restart, one with no
overwrite replaces the reason, and a resource-init sets all drains.
"""

MAX_LINE_BYTES = 4 * 2**20
MAX_EVENTS = 100_000  # Only drains, undrains, restarts and snapshots count.

_MAX_WARNINGS = 10


def configure(parser: Parser) -> None:
    parser.add("file FILE", "one JSON event on each line; - for stdin")
    parser.add_flag("--dry-run", help="say what would change, and change nothing")
    parser.add_flag(
        "--skip-damaged", help="name the lines that cannot be read, and import the rest"
    )
    parser.add_json()


def run(args: Args) -> None:
    gc.disable()  # The entries make no cycles, and each collection would visit them all.
    entries, damaged = _read(args.file, skip_damaged=args.skip_damaged)
    with Client() as client:
        nodes = Nodes.numbered(Hostlist.parse(client.rpc("resource.graph")["nodelist"]))
        translator, known = Translator(nodes), _imported_before(client)
        history = translator.translate(entries)
        fresh = [event for event in history.events if (event.timestamp, event.name) not in known]
        request = replace(history, events=fresh, dry_run=args.dry_run)
        reply = typed.to_json(client.call(request))
    absent = Hostlist(sorted(host for host, _, _ in history.absent)).unique()
    if translator.nameless:
        warn(f"left out {name_ranks(translator.nameless)}: the log names no host for them")
    reply |= {"known": len(history.events) - len(fresh), "absent": str(absent), "damaged": damaged}
    if args.json:
        print_json(reply | {"dry_run": args.dry_run})
    else:
        _report(reply, nodes, "would import" if args.dry_run else "imported")


def _read(path: str, *, skip_damaged: bool) -> tuple[list[Entry], list[int]]:
    """The entries that bear on drains, and the numbers of the damaged lines."""
    entries, damaged, events = list[Entry](), list[int](), 0
    with opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
            if len(line) >= MAX_LINE_BYTES or len(entries) > MAX_EVENTS:
                limits = f"{MAX_LINE_BYTES} bytes on a line, or {MAX_EVENTS} drain events"
                raise InputError(f"line {number} is past the limit of {limits}: split the file")
            try:
                if text := line.decode().removeprefix("\ufeff").strip():
                    entry, events = decode_line(text), events + 1
                    if (
                        entry.targets.ranks
                        or entry.snapshot is not None
                        or entry.name == "truncate"
                    ):
                        entries.append(entry)
            except (InputError, UnicodeDecodeError) as error:
                problem = f"line {number}: {brief(describe(error), 200)}"
                if not skip_damaged:
                    mend = "Nothing was imported: correct it, or add --skip-damaged"
                    raise InputError(f"{problem}. {mend}") from None
                damaged.append(number)
                if len(damaged) <= _MAX_WARNINGS:
                    warn(f"{path}: skipped {problem}")
        if not events:
            raise InputError("it has no event: make it with 'flux kvs get --raw resource.eventlog'")
        check_whole(entries)
    return entries, damaged


def _imported_before(client: Client) -> set[tuple[float, str]]:
    """The time and name of each event that an earlier import took over."""
    known: set[tuple[float, str]] = set()
    with client.stream("resource.journal") as journal:
        for response in journal:
            if not response["events"]:
                break
            imported = (event for event in response["events"] if event["context"].get("imported"))
            known |= {(event["timestamp"], event["name"]) for event in imported}
    return known


def _report(reply: Json, nodes: Nodes, verb: str) -> None:
    parts = [f"{verb} {reply['events']} drain and undrain events"]
    parts += [f"{reply['known']} were imported before"] if reply["known"] else []
    parts += [f"{len(reply['damaged'])} lines are damaged"] if reply["damaged"] else []
    print("; ".join(parts))
    titles = {"drained": "drained", "undrained": "undrained", "kept": "kept as drained here"}
    for key, title in titles.items():
        if ranks := IdSet.parse(reply[key]):
            print(f"{title}: {nodes.hosts_of(ranks)}")
    if reply["absent"]:
        print(inert(f"not in this instance, and drained when they come: {reply['absent']}"))
