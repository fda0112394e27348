"""Join host lists into one, or combine them as sets, and print the result folded or expanded.

A SOURCE is a host list, a host file such as ./hosts, '-' or 'stdin' (the default), 'instance' or
'local' (the brokers' hosts), or 'avail' (the hosts that are up).
"""

import contextlib
from collections.abc import Callable
from functools import reduce
from typing import Any

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, host_file, whole_number
from fluxres.cli.instance import brokers
from fluxres.cli.output import print_json
from fluxres.cli.resource.snapshot import Snapshot
from fluxres.client import Client
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostfile import hosts_in
from fluxres.model.hostlist import Hostlist
from fluxres.model.hosttext import MAX_HOSTS
from fluxres.model.idset import MAX_ID, IdSet

EXAMPLE = """\
fluxres hostlist n1 n2 n3 n7
fluxres hostlist --expand 'n[1-3]'
fluxres hostlist --minus instance avail"""
NOTES = """
Sources are joined with their order and repeats. The flags then act in this order: intersect or xor,
minus, exclude, sort, limit, nth, find, count, expand.

A word without a slash that names a file, such as hosts, is refused unless it ends in a digit: write
./hosts for the file, or `hosts,` for a host. In a host file, `n1 4` is refused, since 4 may be a
count or a host.
"""

_OPERATIONS: dict[str, Callable[[Hostlist, Hostlist], Hostlist]] = {
    "intersect": lambda one, other: one.select(one.find(other)).unique(),
    "minus": Hostlist.minus,
    "xor": lambda one, other: Hostlist.join([one.without(other), other.without(one)]).unique(),
}


def configure(parser: Parser) -> None:
    sets = parser.add_mutually_exclusive_group()
    parser.add("sources SOURCE", "see above", nargs="*")
    for short, name, text in [
        ("-i", "intersect", "the hosts that all sources have"),
        ("-m", "minus", "the first source less the others, name for name"),
        ("-X", "xor", "the symmetric difference"),
    ]:
        options: dict[str, Any] = {
            "dest": "op",
            "action": "store_const",
            "const": name,
            "help": text,
        }
        parser.record(sets.add_argument(short, f"--{name}", **options))
    parser.add_flag("-u", "--union", "--unique", help="each host once, sorted")
    parser.add_flag("-S", "--sort", help="sort the result")
    parser.add("-x --exclude HOSTS|IDS", "leave out these hosts, or these places")
    parser.add("-n --nth IDS", "only the hosts at these places; -IDS counts from the end")
    parser.add(
        "-L --limit N",
        "only the first N hosts; -N for the last",
        type=whole_number(-MAX_HOSTS, MAX_HOSTS),
    )
    parser.add("-F --find HOSTS", "print these hosts' places", type=arguments.hostlist)
    parser.add_flag("-e", "--expand", help="print each name")
    parser.add("-d --delimiter S", "between expanded names; takes \\n, \\t", default=" ")
    parser.add_flag("-c", "--count", help="print the number of hosts")
    parser.add_flag("-l", "--local", help="the default source is 'local'")
    parser.add_flag("-q", "--quiet", help="print nothing, and fail if the result is empty")
    parser.add_json()


def run(args: Args) -> int:
    lists = Hostlist.parse_all([_read(s) for s in args.sources or ["local" if args.local else "-"]])
    if (count := sum(map(len, lists))) > MAX_ID:
        raise InputError(f"the sources have {count} hosts together, and the limit is {MAX_ID}")
    hosts = _narrow(args, reduce(_OPERATIONS[args.op], lists) if args.op else Hostlist.join(lists))
    if args.find is not None and (absent := args.find.without(hosts)):
        raise InputError(f"--find: {brief(absent)} is not in {brief(hosts)}")
    if args.quiet:
        return 0 if hosts else 1
    if args.find is not None:
        print(*(hosts.find(Hostlist([name])).first for name in args.find))
    elif args.json:
        print_json({"nodelist": str(hosts), "count": len(hosts), "hosts": list(hosts)})
    elif args.count:
        print(len(hosts))
    elif args.expand:
        print(args.delimiter.replace("\\n", "\n").replace("\\t", "\t").join(hosts))
    else:
        print(hosts)
    return 0


def _read(source: str) -> str:
    """The text of the host list that a SOURCE stands for."""
    if source not in ("instance", "local", "avail", "available"):
        return _hosts_or_file("-" if source == "stdin" else source)
    with Client() as client:
        if source in ("instance", "local"):
            return str(brokers(client).hosts)
        snapshot = Snapshot.fetch(client)
        return str(snapshot.nodes.hosts_of(snapshot.ranks("up")))


def _hosts_or_file(source: str) -> str:
    """A typed list, or a file's. As in Flux one word is kept whole, for names like n[1-3]:8050."""
    if (text := host_file(source)) is not None:
        return text
    if len(source.split()) > 1:
        return hosts_in(source)
    if "#" in source or "=" in source:
        raise InputError(f"{quote(source)} is no host: give a host file as ./FILE, or on stdin")
    return source


def _narrow(args: Args, hosts: Hostlist) -> Hostlist:
    """Apply --exclude, --union or --sort, --limit and --nth, in that order as Flux does."""
    if args.exclude is not None:
        hosts = _exclude(hosts, args.exclude)
    if args.union:
        hosts = hosts.unique()
    elif args.sort:
        hosts = hosts.sorted()
    if args.limit:
        every = IdSet.below(len(hosts))
        dropped = every.head(max(0, len(hosts) + args.limit))
        hosts = hosts.select(every.head(args.limit) if args.limit > 0 else every - dropped)
    if args.nth is not None:
        backwards, last = args.nth.startswith("-"), len(hosts) - 1
        places = IdSet.parse(args.nth.removeprefix("-"), strict=False)
        if places and (places.last > last + backwards or places.first < backwards):
            raise InputError(
                f"--nth {brief(args.nth)}: there are {len(hosts)} hosts, "
                "counted from 0, or back from -1"
            )
        if backwards:
            places = IdSet.from_ranges((len(hosts) - b, len(hosts) - a) for a, b in places.ranges())
        hosts = hosts.select(places)
    return hosts


def _exclude(hosts: Hostlist, text: str) -> Hostlist:
    """Numbers in `text` are positions in the list, unless the list has hosts of those names."""
    try:
        places = IdSet.parse(text, strict=False)
    except InputError:
        return hosts.without(Hostlist.parse(_hosts_or_file(text)))
    with contextlib.suppress(InputError):
        places = hosts.find(Hostlist.parse(text)) or places
    return hosts.select(IdSet.below(len(hosts)) - places)
