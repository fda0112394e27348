"""Show nodes as an admin sees them. A state with a * and the mark ✗ mean that they are offline."""

import contextlib
from collections.abc import Iterator

from fluxres.cli.arguments import Args, Parser, UsageError, past_time
from fluxres.cli.instance import ask
from fluxres.cli.output import print_json, tell, warn
from fluxres.cli.resource import query, statuslines, stdin
from fluxres.cli.resource.formats import add_format, formats_of
from fluxres.cli.resource.health import CAP_WARNING
from fluxres.cli.resource.snapshot import Snapshot
from fluxres.cli.resource.statuslines import Line
from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet

EXAMPLE = """\
fluxres resource status
fluxres resource status -s drained,offline -o long
fluxres resource status --at 'yesterday 6pm'"""
NOTES = """
The fields of a format, here and in the list of drains, are state, statex (without the *), status,
up, up.ascii, nnodes, ranks, nodelist, reason, source, user, timestamp, deadline, until, color_up
and color_off.

stopped nodes were drained by `down`, a deadline or a window. online and offline narrow the other
states. While the jobs module is unloaded, every node counts as allocated, so that no drain looks
finished.
"""

_DRAINS = ("draining", "drained")
_NOT_READY = ("unknown", "pending")  # Flux lacks these, so an empty one shows only if named.
_ALL = ("avail", "exclude", "allocated", "torpid", "housekeeping", *_NOT_READY, *_DRAINS)
_LIVENESS = ("online", "offline")
_STATE_NAMES = (*_ALL, "stopped", "removed", "drain", *_LIVENESS, "all")
_PAST_FORMAT = (
    "{state:>12} {color_up}{up:>3}{color_off} {nnodes:>6} "
    "?:{timestamp!d:%b%d %R::<12} ?+:{source:<6} ?+:{user:<8} ?+:{reason:<6.60+} {nodelist}"
)


def configure(parser: Parser) -> None:
    query.add_selection(parser, _STATE_NAMES, "")
    add_format(parser)
    parser.add_color()
    parser.add_flag("--skip-empty", help="leave out the states named by -s that have no node")
    parser.add("--at TIME", "as it was then, such as -2h or 'yesterday 6pm'", type=past_time)


def run(args: Args) -> None:
    if args.states == "help":
        tell(query.name_states(_STATE_NAMES))
        return
    words = set(query.parse_states(args.states, _STATE_NAMES) if args.states else ())
    if (text := formats_of("status").choose(args.format)) is None:
        return
    if args.at is not None:
        if args.from_stdin:
            raise UsageError("--at asks an instance: leave out --from-stdin")
        text = _PAST_FORMAT if args.format == "default" else text
    template = statuslines.template_of(text, args)
    snapshot = query.select(args, stdin.from_status, at=args.at).snapshot
    housekeeping = EMPTY
    if args.at is not None:
        _warn_of_gaps(snapshot, words)
    elif not args.from_stdin:
        _warn_of_cap(snapshot)
        housekeeping = _in_housekeeping(snapshot)
    snapshot.warn_of_unknown(fail_if_all=False)
    lines = [*_lines(snapshot, words, housekeeping), *_removed_lines(snapshot, words)]
    shown_if_empty = {"online"} | (words & {"offline"}) if words and not args.skip_empty else set()
    if args.json:
        by_drain = args.at is not None  # No other command shows the drains of a past time.
        print_json(list(_json_rows(lines, snapshot, shown_if_empty, by_drain=by_drain)))
        return
    rows = statuslines.merged(lines, template, snapshot.every.nodes)
    template.print(
        [row for row in rows if row["nnodes"] or row["status"] in shown_if_empty],
        header=not args.no_header,
    )


def _warn_of_cap(snapshot: Snapshot) -> None:
    if snapshot.drains:  # The health check cannot reach its cap without draining a node.
        with contextlib.suppress(OSError):  # A Flux broker does not serve this request.
            if ask("resource.health")["capped"]:
                warn(CAP_WARNING)


def _in_housekeeping(snapshot: Snapshot) -> IdSet:
    """Such nodes count as allocated too."""
    if snapshot.allocated.ranks:
        with contextlib.suppress(OSError):  # The jobs module is away, or guests may not ask it.
            running = ask("job-manager.stats-get")["housekeeping"]["running"].values()
            return IdSet.union_of(IdSet.parse(one["allocated"]) for one in running) & snapshot.shown
    return EMPTY


def _warn_of_gaps(snapshot: Snapshot, words: set[str]) -> None:
    """Say what the history does not know about the time of --at."""
    if snapshot.is_imported:
        warn("that time is from an imported log, which tells only of drains")
    elif not snapshot.was_running:
        warn("the instance was not running then, so every node shows as offline")
    if words & {"allocated", "draining"}:
        warn("history has no jobs, so no node shows as allocated or draining")


def _json_rows(
    lines: list[Line], snapshot: Snapshot, shown_if_empty: set[str], *, by_drain: bool
) -> Iterator[object]:
    ranks = rankmap.group(((line.state, line.online), line.ranks) for line in lines)
    for key in dict.fromkeys((line.state, line.online) for line in lines):
        if by_drain and (drains := [one for one in lines if one.drain and one[:2] == key]):
            yield from (line.to_json(snapshot.every.nodes) for line in drains)
        elif key in ranks or ("online" if key[1] else "offline") in shown_if_empty:
            yield Line(*key, ranks.get(key, EMPTY)).to_json(snapshot.every.nodes)


def _states(words: set[str]) -> list[str]:
    """The states that the words of -s stand for, in the order in which they are printed."""
    if words <= set(_LIVENESS):
        return [state for state in _ALL if state != "allocated"]
    meant = words.union(_ALL if "all" in words else (), _DRAINS if "drain" in words else ())
    return [state for state in (*_ALL, "stopped") if state in meant]


def _lines(snapshot: Snapshot, words: set[str], housekeeping: IdSet) -> Iterator[Line]:
    """The lines of the chosen states. Empty lines are kept: they fix a merged line's position."""
    states, ranks_in = _states(words), _ranks_by_state(snapshot) | {"housekeeping": housekeeping}
    sides = {side == "online": snapshot.ranks(side) for side in _LIVENESS if side in words}
    sides = sides or {side == "online": snapshot.ranks(side) for side in _LIVENESS}
    ranks_in["torpid"] -= IdSet.union_of(ranks_in[state] for state in _DRAINS if state in states)
    for state in states:
        ranks = ranks_in[state]
        if state in (*_DRAINS, "stopped"):
            lines = statuslines.drain_lines(snapshot, state, ranks) or [Line(state, True, EMPTY)]
            yield from (line for line in lines if line.online in sides)
        elif ranks or state in words or state not in _NOT_READY:
            yield from (Line(state, online, ranks & side) for online, side in sides.items())


def _removed_lines(snapshot: Snapshot, words: set[str]) -> list[Line]:
    """The line of removed nodes. They are in no other state, so `-s offline` leaves them out."""
    is_asked = not words or words & {"removed", "all"}
    return [Line("removed", False, snapshot.removed)] if is_asked and snapshot.removed else []


def _ranks_by_state(snapshot: Snapshot) -> dict[str, IdSet]:
    drained, busy = statuslines.drained_ranks(snapshot), snapshot.allocated.ranks & snapshot.shown
    states = {state: snapshot.ranks(state) for state in ("exclude", "torpid", "stopped")}
    rest = snapshot.shown - drained - states["exclude"] - states["torpid"]
    for state in _NOT_READY:
        states[state] = snapshot.ranks(state) & snapshot.ranks("online") & rest
        rest -= states[state]
    states |= {"drained": drained - busy, "draining": drained & busy, "allocated": busy}
    return states | {"avail": rest}
