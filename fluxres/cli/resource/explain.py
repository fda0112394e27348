"""Say why nodes are up or not, and which source gave each of their facts."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.instance import ask
from fluxres.cli.output import Column, print_json, print_table, short_time
from fluxres.cli.resource.groups import add_groups, ask_targets
from fluxres.cli.users import user_of
from fluxres.model.idset import IdSet
from fluxres.model.nodes import name_ranks
from fluxres.model.timestamp import format_time
from fluxres.wire.message import Json

EXAMPLE = "fluxres resource explain n3"

_MEANINGS = {
    "offline": "its broker has not joined, or has left",
    "torpid": "its broker is not answering",
    "stopped": "it was put down, so its work is ended",
    "excluded": "resource.exclude names it",
    "unknown": "no source gives its cores, and no probe has found them yet",
    "pending": "it awaits verification, its check, the end of old tasks, or a test as a suspect",
}


def configure(parser: Parser) -> None:
    parser.add("targets TARGETS", "ranks or hosts", nargs="*")
    add_groups(parser)
    parser.add_json()


def run(args: Args) -> None:
    targets = ask_targets(args, " ".join(args.targets), is_needed=True)
    groups = ask("resource.explain", {"targets": targets})["groups"]
    if args.json:
        print_json(groups)
        return
    for place, group in enumerate(groups):
        verdict = "up" if group["up"] else f"down ({', '.join(group['why'])})"
        print("\n" * bool(place), end="")
        print(f"{group['nodelist']}, {name_ranks(IdSet.parse(group['ranks']))}: {verdict}")
        rows = [["", name, text] for name, text in _lines(group)]
        print_table([Column("", 1), Column("", 10), ""], rows, header=False)


def _lines(group: Json) -> list[tuple[str, str]]:
    lines = [(cause, _MEANINGS[cause]) for cause in group["why"] if cause in _MEANINGS]
    for drain in group["drains"]:
        who = f"{drain['source']} ({user_of(drain)}), {short_time(drain['timestamp'])}"
        lines.append(("drained", f"by {who}: {drain['reason'] or 'no reason'}"))
        lines += [(key, format_time(drain[key])) for key in ("deadline", "until") if key in drain]
    for window in group.get("maintenance", ()):
        when = f"{format_time(window['start'])} to {format_time(window['end'])}"
        title = "reserved" if "users" in window else "window"
        lines.append((title, f"{window['id']}, {when}: {window['reason'] or 'no reason'}"))
    lines += [("probe", group["probe_error"])] if "probe_error" in group else []
    for field, claims in group["facts"].items():
        for claim in claims:
            source = f"{claim['value']} from {claim['source']} ({claim['origin']})"
            lines.append((field, source if claim["used"] else f"not used: {source}"))
    return lines
