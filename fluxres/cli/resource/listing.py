"""Show resources as a scheduler sees them. Excluded nodes are left out."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.instance import ask, graph_in
from fluxres.cli.output import counts_json, print_json
from fluxres.cli.resource import query
from fluxres.cli.resource.formats import add_format, formats_of
from fluxres.cli.resource.snapshot import Snapshot
from fluxres.cli.template import Row, Template
from fluxres.config.queues import Queues, meets
from fluxres.model import rankmap
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.setops import union

EXAMPLE = """\
fluxres resource list
fluxres resource list -s down -no '{nodelist}'
fluxres resource list --tree"""
NOTES = """
The fields of a format are state, queue, properties, propertiesx (those that are no queue's name),
nnodes, ncores, ngpus, ranks, nodelist and rlist. A node that is partly busy counts as both free and
allocated. Nodes whose cores are unknown are left out, with a warning. A queue with a parent is
listed only if -q names it.
"""

_HEADINGS = {
    "state": "STATE",
    "queue": "QUEUE",
    "properties": "PROPERTIES",
    "propertiesx": "PROPERTIES",
    "nnodes": "NNODES",
    "ncores": "NCORES",
    "ngpus": "NGPUS",
    "ranks": "RANKS",
    "nodelist": "NODELIST",
    "rlist": "LIST",
}


class _Line(NamedTuple):
    state: str
    resources: ResourceSet
    queue: str | None = None  # Set for an empty line, which has no properties to name a queue by.


class _Labels:
    """Makes the fields that distinguish lines. The other fields are summed when lines merge."""

    def __init__(self, queues: Queues, chosen: list[str], hidden: list[str]) -> None:
        self._queues = queues
        self.listed = {name: queues.requires(name) for name in queues.listed(chosen, hidden)}

    def of(self, state: str, properties: Collection[str], queue: str | None) -> dict[str, str]:
        if queue is None:
            queue = ",".join(q for q, needs in self.listed.items() if meets(properties, needs))
        return {
            "state": state,
            "queue": queue,
            "properties": ",".join(sorted(properties)),
            "propertiesx": ",".join(
                sorted(p for p in properties if p.removeprefix("+") not in self._queues)
            ),
        }


def configure(parser: Parser) -> None:
    query.add_selection(parser, query.SCHEDULER_STATES, "free,allocated,down")
    add_format(parser)
    query.add_skip_empty(parser)
    parser.add_flag("--tree", help="draw racks, chassis and nodes, folded")


def run(args: Args) -> None:
    if args.tree and args.json:
        raise UsageError("--tree has no JSON form: use 'fluxres resource discover --format jgf'")
    if args.tree and args.from_stdin:
        raise UsageError("--tree needs an instance's graph: leave out --from-stdin")
    states = query.parse_states(args.states, query.SCHEDULER_STATES)
    if args.tree:
        _print_tree(query.select_for_scheduler(args).snapshot, states)
    elif args.json:
        _print_json(args, states)
    else:
        _print_table(args, states)


def _print_json(args: Args, states: list[str]) -> None:
    snapshot, rows = query.select_for_scheduler(args).snapshot, []
    for state in states:
        resources = snapshot.in_states([state])
        parts = resources.split(resources.ranks_by_properties().values())
        rows += [
            {"state": state, "properties": sorted(part.properties)} | counts_json(part)
            for part in parts or ([] if query.skips_empty(args) else [resources])
        ]
    print_json(rows)


def _print_table(args: Args, states: list[str]) -> None:
    formats = formats_of("list")
    if (text := formats.choose(args.format)) is None:
        return
    template = Template(text, _HEADINGS)
    snapshot, queues = query.select_for_scheduler(args, with_queues=True)
    labels = _Labels(queues, args.queue, formats.hidden_queues)
    # As in Flux, a lone field such as {properties} gives one line for everything.
    key_fields = template.fields if len(template.fields) > 1 else template.fields & {"state"}
    lines = sorted(
        _lines(snapshot, states, labels, key_fields),
        key=lambda line: (states.index(line.state), next(iter(line.resources.ranks), math.inf)),
    )
    rows = [
        _row(line, labels, template.fields, has_hosts=snapshot.has_hosts)
        for line in lines
        if line.resources.ranks or not query.skips_empty(args)
    ]
    template.print(rows, header=not args.no_header)


def _lines(
    snapshot: Snapshot, states: list[str], labels: _Labels, key_fields: set[str]
) -> Iterator[_Line]:
    """One line for each set of values that `key_fields` take."""

    def key(state: str, names: Collection[str], queue: str | None = None) -> tuple[str, ...]:
        return tuple(text for f, text in labels.of(state, names, queue).items() if f in key_fields)

    alike: dict[tuple[str, ...], list[_Line]] = {}
    for state in states:
        resources = snapshot.in_states([state])
        by_properties = resources.ranks_by_properties().items()
        groups = rankmap.group((key(state, names), ranks) for names, ranks in by_properties)
        for label, part in zip(groups, resources.split(groups.values()), strict=True):
            alike.setdefault(label, []).append(_Line(state, part))
        for queue in [] if groups else list(labels.listed) or [""]:
            alike.setdefault(key(state, (), queue), []).append(_Line(state, resources, queue))
    for lines in alike.values():
        yield lines[0]._replace(resources=union(line.resources for line in lines))


def _row(line: _Line, labels: _Labels, fields: set[str], *, has_hosts: bool) -> Row:
    resources = line.resources
    sums: dict[str, Callable[[], object]] = {
        "nnodes": lambda: resources.nnodes,
        "ncores": lambda: resources.ncores,
        "ngpus": lambda: resources.ngpus,
        "ranks": lambda: str(resources.ranks),
        "nodelist": lambda: str(resources.hosts) if has_hosts else "",
        "rlist": lambda: str(resources),
    }
    wanted = {field: value() for field, value in sums.items() if field in fields}
    return {**labels.of(line.state, resources.properties, line.queue), **wanted}


def _print_tree(snapshot: Snapshot, states: list[str]) -> None:
    import shutil

    from fluxres.model.graph import draw_tree

    # A node gets the first of these labels that fits it, so a partly busy one is not called free.
    order = sorted(states, key=("down", "allocated", "free", "up", "all").index)
    ranks = {state: snapshot.in_states([state]).ranks for state in order}
    graph, _ = graph_in(ask("resource.graph"))
    shown = snapshot.in_states(["all"]).select(IdSet.union_of(ranks.values()))
    for line in draw_tree(shown, graph, ranks, shutil.get_terminal_size().columns):
        print(line)
