"""Show resources as a scheduler sees them. Excluded nodes are left out."""

import shutil

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.instance import graph_of
from fluxres.cli.output import Column, counts_json, print_json, print_table
from fluxres.cli.resource.snapshot import Snapshot, add_selection
from fluxres.client import Client
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet

EXAMPLE = "fluxres resource list\nfluxres resource list -s down -n\nfluxres resource list --tree"

Row = tuple[str, tuple[str, ...], ResourceSet]


def configure(parser: Parser) -> None:
    add_selection(parser, "free,allocated,down")
    parser.add_flag("-n", "--no-header", help="leave out the header")
    parser.add_flag("--skip-empty", help="leave out states that have no node; -i implies it")
    parser.add_flag("--tree", help="draw racks, chassis and nodes, folded")


def run(args: Args) -> None:
    if args.tree and args.json:
        raise UsageError("--tree has no JSON form: use 'fluxres resource discover --format jgf'")
    with Client() as client:
        snapshot = Snapshot(client, args.include)
        snapshot.tell_of_unknown(fail_if_all=True)
        if args.tree:
            _print_tree(client, snapshot, args.states)
            return
    rows: list[Row] = []
    for state in args.states:
        resources = snapshot.in_states([state])
        groups = resources.ranks_by_properties()
        rows += [
            (state, *pair) for pair in zip(groups, resources.split(groups.values()), strict=True)
        ]
        if not groups and not args.skip_empty and args.include is None:
            rows.append((state, (), resources))
    if args.json:
        print_json([{"state": s, "properties": names} | counts_json(r) for s, names, r in rows])
    else:
        _print_rows(rows, header=not args.no_header)


def _print_rows(rows: list[Row], *, header: bool) -> None:
    columns = [
        Column("STATE", 10, right=True),
        Column("PROPERTIES", 10),
        Column("NNODES", 6, right=True),
        Column("NCORES", 6, right=True),
        Column("NGPUS", 5, right=True),
        Column("NODELIST"),
    ]
    cells = [[s, ",".join(names), r.nnodes, r.ncores, r.ngpus, r.hosts] for s, names, r in rows]
    if not any(names for _, names, _ in rows):
        del columns[1]
        cells = [[row[0], *row[2:]] for row in cells]
    print_table(columns, cells, header=header)


def _print_tree(client: Client, snapshot: Snapshot, states: list[str]) -> None:
    from fluxres.model.graph import draw_tree

    # A node is drawn whole, under its first label here, so a busy one is not called free.
    order = sorted(states, key=("down", "allocated", "free", "up", "all").index)
    ranks = {state: snapshot.in_states([state]).ranks for state in order}
    graph, width = graph_of(client)[0], shutil.get_terminal_size().columns
    shown = snapshot.in_states(["all"]).select(IdSet.union_of(ranks.values()))
    for line in draw_tree(shown, graph, ranks, width):
        print(line)
