"""Post an exception on all your active jobs. Without --force, only count those jobs."""

from fluxres.cli.arguments import Args, Parser, suggesting, whole_number
from fluxres.cli.job.killall import add_scope, ask_for_all
from fluxres.model.errors import InputError, quote

EXAMPLE = "fluxres job raiseall -f -s 0 -S pending bad-input the mesh is wrong"

# The bits of RFC 21's states.
_STATES = {"depend": 2, "priority": 4, "sched": 8, "run": 16, "cleanup": 32}
_STATES |= {"pending": 14, "queued": 14, "running": 48, "active": 62}


def configure(parser: Parser) -> None:
    parser.add("type TYPE", "one word")
    parser.add("note MESSAGE", "the reason, which the jobs then show", nargs="*")
    help = "0, which ends the jobs, to 7 (default)"
    parser.add("-s --severity N", help, type=whole_number(0, 7), default=7)
    help = "only these states, such as pending or running"
    parser.add("-S --states STATES", help, type=suggesting(_STATES, _mask), default="active")
    add_scope(parser)


def _mask(text: str) -> int:
    mask = 0
    for word in text.lower().replace(",", " ").split() or [text]:
        if word not in _STATES:
            raise InputError(f"no active state {quote(word)}: use some of {', '.join(_STATES)}")
        mask |= _STATES[word]
    return mask


def run(args: Args) -> None:
    request = {"type": args.type, "severity": args.severity, "note": " ".join(args.note)}
    ask_for_all(args, "job-manager.raiseall", request | {"states": args.states}, "raised it on")
