"""The flags that choose jobs, as flux-jobs(1) names them, and the listing that they ask for."""

import pwd
from collections.abc import Iterator, Sequence

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser, suggesting, typed, whole_number
from fluxres.client import Client
from fluxres.model.errors import InputError, quote
from fluxres.wire.message import Json

ACTIVE = ("queued", "running")
ENDED = ("completed", "failed", "canceled", "timeout")
COLORS = {"completed": "green", "failed": "red", "timeout": "red", "canceled": "gray"}

# A word for a state: the states of rows that it stands for, and for one of RFC 21, that state.
_STATES: dict[str, tuple[Sequence[str], str]] = {
    **{state: ([state], "") for state in (*ACTIVE, *ENDED)},
    "pending": (["queued"], ""),
    "active": (ACTIVE, ""),
    "inactive": (ENDED, ""),
    **{state: (["queued"], state.upper()) for state in ("depend", "priority", "sched")},
    "run": (["running"], "RUN"),
    "cleanup": (ACTIVE, "CLEANUP"),
}
_SHORT = {"pd": "pending", "r": "run", "cd": "completed", "f": "failed", "ca": "canceled"}
_SHORT |= {"to": "timeout", "d": "depend", "p": "priority", "s": "sched", "c": "cleanup"}
_SHORT |= {"i": "inactive", "cancelled": "canceled"}


def _states(text: str) -> list[str]:
    words = [_SHORT.get(word, word) for word in text.lower().replace(",", " ").split()]
    for word in words or [text]:
        if word not in _STATES:
            raise InputError(f"no state {quote(word)}: use some of {', '.join(_STATES)}")
    return words


def _userid(text: str) -> int | None:
    if (name := text.strip()).lower() == "all":
        return None
    try:
        return int(name) if name.isdecimal() and len(name) < 11 else pwd.getpwnam(name).pw_uid
    except (KeyError, ValueError):
        raise InputError(f"no user {quote(text)}: give a name, a user id, or all") from None


def add_states(parser: Parser, usage: str = "-f --filter --state STATES") -> None:
    help = "only these states, such as queued, running, failed or inactive"
    parser.add(usage, help, type=suggesting(_STATES, _states), action="extend", dest="states")


def add_user(parser: Parser) -> None:
    parser.add("-u --user USER", "only this user's jobs; or all", type=typed(_userid))


def add_queues(parser: Parser) -> None:
    parser.add("-q --queue QUEUES", "only these", type=lambda s: s.split(","), action="extend")


def add_filters(parser: Parser) -> None:
    add = parser.add
    add_states(parser)
    add("--name PATTERN", "only jobs of this name, which may have * and ?")
    add_user(parser)
    parser.add_argument("-A", action="store_const", const=None, dest="user", help="every user's")
    add_queues(parser)
    add("-i --include --hosts TARGETS", "only jobs that run or ran on these hosts or ranks")
    add("--since TIME", "only jobs that had not ended by then: -2h", type=arguments.past_time)
    add("--until TIME", "only jobs that were submitted by then", type=arguments.past_time)
    add("-c --count N", "only the newest N; 0 for all", type=whole_number(0))


def pages(client: Client, args: Args, ids: list[int], **more: object) -> Iterator[list[Json]]:
    """The rows that the flags choose, in order of id. A command need not have every flag."""
    given = vars(args)
    wanted = [_STATES[word] for word in given.get("states") or ()]
    queues = [name.strip() for name in given.get("queue") or ()]
    query = {
        "ids": ids or None,
        "all": bool(given.get("all")),
        "states": sorted({state for states, _ in wanted for state in states}) or None,
        "name": given.get("name"),
        "userid": given.get("user"),
        "queue": queues[0] if len(queues) == 1 else None,
        "hosts": _hosts(client, given.get("include")),
        "since": given.get("since"),
        "until": given.get("until"),
    } | more
    count = given.get("count") or None
    if len(queues) < 2 and not any(phase for _, phase in wanted):
        return (
            page["jobs"] for page in client.stream("job-manager.list", query | {"newest": count})
        )

    def matches(row: Json) -> bool:
        is_in_state = (row["state"] in s and phase in ("", row["phase"]) for s, phase in wanted)
        return (not queues or row["queue"] in queues) and (not wanted or any(is_in_state))

    found = (list(filter(matches, p["jobs"])) for p in client.stream("job-manager.list", query))
    return filter(None, [[row for rows in found for row in rows][-count:]] if count else found)


def _hosts(client: Client, targets: str | None) -> str | None:
    """A host that has left the instance can still be named."""
    if targets is None or not set(targets) <= set("0123456789-,[] "):
        return targets
    from fluxres.cli.instance import nodes_in

    nodes = nodes_in(client.rpc("resource.summary"))
    return str(nodes.hosts_of(nodes.resolve(targets)))
