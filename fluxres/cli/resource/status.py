"""Show nodes as an admin sees them. A state with a * and the mark ✗ mean that they are offline."""

from fluxres.cli.arguments import Args, Parser, some_of
from fluxres.cli.output import Column, print_json, print_table
from fluxres.cli.resource.snapshot import Snapshot, add_include
from fluxres.client import Client
from fluxres.model.idset import EMPTY, IdSet

EXAMPLE = "fluxres resource status\nfluxres resource status -s drained,offline"

_DEFAULT = ("avail", "exclude", "torpid", "unknown", "pending", "draining", "drained")
_STATES = (*_DEFAULT, "stopped", "allocated", "housekeeping")
_WORDS = (*_STATES, "drain", "online", "offline", "all")
_COLUMNS = (
    Column("STATE", 12, right=True),
    Column("UP", 2, right=True),
    Column("NNODES", 6, right=True),
    Column("NODELIST"),
)


def configure(parser: Parser) -> None:
    parser.add_argument(
        "-s",
        "--states",
        "--state",
        type=some_of(_WORDS),
        default=[],
        metavar="STATE,...",
        help=f"of {', '.join(_WORDS)}",
    )
    add_include(parser)
    parser.add_flag("-n", "--no-header", help="leave out the header")
    parser.add_flag("--skip-empty", help="leave out the states named by -s that have no node")
    parser.add_json()


def run(args: Args) -> None:
    with Client() as client:
        snapshot = Snapshot(client, args.include)
    snapshot.tell_of_unknown(fail_if_all=False)
    words, ranks_in = set(args.states), _ranks_by_state(snapshot)
    words |= {"draining", "drained"} if "drain" in words else set()
    named = [state for state in _STATES if state in words]
    sides = [side for side in ("online", "offline") if side in words] or ["online", "offline"]
    rows = [
        (state, side == "online", ranks)
        for state in (named if named and "all" not in words else _DEFAULT)
        for side in sides
        if (ranks := ranks_in.get(state, EMPTY) & snapshot.ranks(side))
        or (state in named and side == sides[0] and not args.skip_empty)
    ]
    hosts = snapshot.nodes.hosts_of
    if args.json:
        print_json(
            [
                {
                    "state": s,
                    "online": on,
                    "nnodes": len(r),
                    "ranks": str(r),
                    "nodelist": str(hosts(r)),
                }
                for s, on, r in rows
            ]
        )
    else:
        cells = ([s if on else f"{s}*", "✔" if on else "✗", len(r), hosts(r)] for s, on, r in rows)
        print_table(_COLUMNS, cells, header=not args.no_header)


def _ranks_by_state(snapshot: Snapshot) -> dict[str, IdSet]:
    drained = IdSet.union_of(map(IdSet.parse, snapshot.status["drain"])) & snapshot.shown
    states = {"drained": drained, "exclude": snapshot.ranks("exclude")}
    rest = snapshot.shown - drained - states["exclude"]
    for state in ("torpid", "unknown", "pending"):
        states[state] = snapshot.ranks(state) & snapshot.ranks("online") & rest
        rest -= states[state]
    busy = snapshot.allocated.ranks & snapshot.shown
    states |= {"drained": drained - busy, "draining": drained & busy, "allocated": busy}
    return states | {"avail": rest, "stopped": snapshot.ranks("stopped")}
