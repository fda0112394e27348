"""Wait for a lease, run COMMAND under it, and exit with COMMAND's status.

COMMAND finds its items in FLUXRES_POOL_<NAME>. When it ends, when the lease is lost, and when this
command is killed, all that it started is killed before the items go to anybody else.
"""

from fluxres.cli.arguments import Args, Parser, UsageError, typed
from fluxres.cli.pool.guard import run_guarded
from fluxres.cli.pool.holder import Holder
from fluxres.model.duration import parse_span
from fluxres.model.errors import InputError, quote
from fluxres.model.pools import MAX_TTL_S, TTL_S, parse_wants

EXAMPLE = """\
fluxres pool hold board -- ./flash.sh
fluxres pool hold board=2,licence -- make test"""
NOTES = """
When COMMAND ends, or this command is killed, what is left running is killed and the lease is
released. If its guard process is killed too, or the node dies, the lease lapses after --ttl. If
rank 0 is out of reach, COMMAND gets SIGTERM and then SIGKILL before the lease can lapse, and the
status is 1.

A job that is submitted under a lease inherits its variables, and not the lease.
"""

_MIN_TTL_S = 1.0


def _ttl(text: str) -> float:
    if not _MIN_TTL_S <= (seconds := parse_span(text)) <= MAX_TTL_S:
        raise InputError(f"{quote(text)} is out of range: use 1s to 1d")
    return seconds


def configure(parser: Parser) -> None:
    parser.add(
        "--ttl TIME",
        "how long the lease lasts while it cannot be renewed (default: 30s)",
        type=typed(_ttl),
        default=TTL_S,
    )
    parser.add_rest(
        "words",
        "POOL[=COUNT] COMMAND",
        after=1,
        help="a pool, or several with commas between, and then what to run",
    )


def run(args: Args) -> int:
    words = list(args.words)
    pools = words.pop(0) if words else ""
    while pools.rstrip().endswith(",") and words and words[0] != "--":  # An unquoted a, b.
        pools += words.pop(0)
    if words[:1] == ["--"]:
        del words[0]
    if not words or not words[0]:
        raise UsageError("POOL and COMMAND are needed: write such as 'board -- ./flash.sh'")
    holder = Holder(parse_wants(pools), args.ttl, words[0])
    try:
        return run_guarded(words, holder, holder.wait())
    finally:
        holder.release()
