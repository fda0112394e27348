"""Show the health check, which nodes fail it, and whether it has reached its cap."""

import shlex

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.output import Column, print_json, print_table, short_time
from fluxres.cli.resource.groups import add_groups, ask_ranks
from fluxres.model.duration import format_duration
from fluxres.model.errors import inert
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes

EXAMPLE = "fluxres resource health"
NOTES = """
passing and failing go by a node's last check. pending nodes await one. Nodes that have never passed
are not protected by the cap. drained nodes hold the check's drain, and flapping ones keep it until
an undrain. capped nodes fail, and are in service because of the cap.

The period has up to 64 even turns, each for a block of ranks. Nodes that are offline, torpid,
excluded, removed or in maintenance are not checked, but drained ones are. A node that cannot be
reached has not failed. One without the health module fails after 10 s. Under --simulate no check
runs.

Of more than 2,000 bytes of output, the first and last 1,000 are kept. A drain's reason follows a
changing output three times, and this command has the latest. What a check leaves running when it
exits is left alone, so it may restart a service.

Users of a node see a check's arguments in ps, so keep a secret in a file.
"""

CAP_WARNING = "health cap reached, so failing nodes stay up: see 'fluxres resource health'"

_STATES: tuple[str, ...] = (
    "passing",
    "pending",
    "failing",
    "never_passed",
    "drained",
    "flapping",
    "capped",
)
_STATES += ("suspected", "sick")


def configure(parser: Parser) -> None:
    add_groups(parser)
    parser.add_json()


def run(args: Args) -> None:
    status = ask("resource.health")
    if ranks := ask_ranks(args):
        status |= {key: str(IdSet.parse(status.get(key, "")) & ranks) for key in _STATES}
        parts = ((fault, IdSet.parse(fault["idset"]) & ranks) for fault in status["faults"])
        status["faults"] = [fault | {"idset": str(part)} for fault, part in parts if part]
    if args.json:
        print_json(status)
        return
    if check := status["check"]:
        period, timeout = map(format_duration, (check["period"], check["timeout"]))
        last = short_time(check["last"]) if check["last"] else "none yet"
        if "command" in check:  # Guests are not told the command.
            print(f"check: {inert(shlex.join(check['command']))}")
        print(f"every {period}, timeout {timeout}, cap {check['cap']}, last result {last}")
    else:
        print("no health check runs: it needs health.command, and an instance without --simulate")
    nodes = Nodes.numbered(Hostlist.parse(status["nodelist"]))

    def cells(idset: str) -> tuple[int, Hostlist]:
        return len(ranks := IdSet.parse(idset)), nodes.hosts_of(ranks)

    states = [state for state in _STATES if status.get(state)]
    if rows := [(state.replace("_", " "), *cells(status[state])) for state in states]:
        columns = (Column("STATE", 8), Column("NNODES", right=True), "NODELIST")
        print()
        print_table(columns, rows)
    if faults := [(cells(fault["idset"])[1], fault["output"]) for fault in status["faults"]]:
        print()
        print_table(["NODELIST", "LAST OUTPUT"], faults)
    if status.get("never_passed"):
        print("\nA node that has never passed gets no job, whatever the cap")
    if status["capped"]:
        print(
            "\nCapped nodes fail, and are not drained: mend the check, or raise health.max-drained"
        )
