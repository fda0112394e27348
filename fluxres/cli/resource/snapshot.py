"""One `resource.status` response, from which the queries take their rows."""

from collections.abc import Iterable

from fluxres.cli.arguments import Args, Parser, some_of
from fluxres.cli.instance import first_response
from fluxres.cli.output import warn
from fluxres.client import Client
from fluxres.model.allocation import unallocated
from fluxres.model.errors import InputError
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import name_ranks
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r

_SCHEDULER_STATES = ("free", "allocated", "up", "down", "all")


def add_include(parser: Parser) -> None:
    parser.add_argument("-i", "--include", metavar="TARGETS", help="only these ranks or hosts")


def add_selection(parser: Parser, default_states: str) -> None:
    parser.add_argument(
        "-s",
        "--states",
        "--state",
        type=some_of(_SCHEDULER_STATES),
        default=default_states,
        metavar="STATE,...",
        help=f"of {', '.join(_SCHEDULER_STATES)} (default: {default_states})",
    )
    add_include(parser)
    parser.add_json()


class Snapshot:
    def __init__(self, client: Client, include: str | None = None) -> None:
        self.status = first_response(client.stream("resource.status"))
        self._every = decode_r(self.status["R"])
        self.allocated = decode_r(self.status["allocated"])
        self.nodes = self._every.nodes.select(
            self._every.ranks - IdSet.parse(self.status["removed"])
        )
        self.shown = self.nodes.ranks
        if include is not None:  # As in Flux, a filter may name what is not there.
            self.shown = self.nodes.resolve(include, ignore_unknown=True)
            try:
                self.nodes.resolve(include)
            except InputError as error:
                warn(f"--include: {error}")

    def ranks(self, key: str) -> IdSet:
        return IdSet.parse(self.status.get(key, "")) & self.shown

    def in_states(self, states: Iterable[str]) -> ResourceSet:
        """What a scheduler sees: the known ranks that are not excluded."""
        every = self.shown - self.ranks("exclude") - self.ranks("unknown")
        up, states = self.ranks("up"), set(states)
        if {"free", "allocated"} <= states:
            states = (states - {"free"}) | {"up"}
        of_state = {"up": up, "down": every - up, "all": every}
        whole = self._every.select(IdSet.union_of(of_state.get(state, EMPTY) for state in states))
        if "free" in states:
            part = unallocated(self._every.select(up - whole.ranks), self.allocated)
        else:
            part = self.allocated.select(every - whole.ranks if "allocated" in states else EMPTY)
        return part.updated(whole) if part.ranks else whole

    def tell_of_unknown(self, *, fail_if_all: bool) -> None:
        """Counts that leave ranks out must say so."""
        unexplained = unknown = self.ranks("unknown") - self.ranks("exclude")
        problems = []
        for text, reason in self.status["probe_errors"].items():
            if ranks := IdSet.parse(text) & unknown:
                problems.append(f"{name_ranks(ranks)}: {reason}")
                unexplained -= ranks
        if problems and fail_if_all and not self.in_states(["all"]).ranks:
            raise InputError(problems[0])
        if unexplained and fail_if_all:
            problems.append(f"{name_ranks(unexplained)}: not counted, since not probed yet")
        for problem in problems[:10]:
            warn(problem)


def selected(args: Args) -> ResourceSet:
    with Client() as client:
        snapshot = Snapshot(client, args.include)
    snapshot.tell_of_unknown(fail_if_all=True)
    return snapshot.in_states(args.states)
