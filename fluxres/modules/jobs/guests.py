"""What guests get of jobs' rows: no command, and no text that a program or a provider wrote."""

import contextlib
import re
from collections.abc import AsyncGenerator

from fluxres.broker.module import Request
from fluxres.wire.message import ROLE_OWNER, Json

SCHEDULER_FAILURE = "the scheduler has failed"

_ROW_KEYS = {
    *("id", "state", "userid", "cc", "status", "pools", "lease", "ranks", "nodelist"),
    *("ntasks", "nnodes", "ncores", "ngpus", "memory_bytes"),
    *("t_submit", "t_start", "expiration", "t_end"),
}
# The reasons that hold only our own words and figures, as far as they match.
_PUBLIC_REASON = re.compile(
    r"waits for (resources|nodes that are).*|it would run into maintenance .*"
    r"|waits for [^:;(]*|exit status \d+( \(signal \d+\))?|canceled by user \d+|ending"
)


def is_guest(request: Request) -> bool:
    return not request.message.rolemask & ROLE_OWNER


def readable(request: Request, pages: AsyncGenerator[Json, None]) -> AsyncGenerator[Json, None]:
    """Responses that have rows under `jobs`, as their sender may read them."""
    return _public_pages(pages) if is_guest(request) else pages


async def _public_pages(pages: AsyncGenerator[Json, None]) -> AsyncGenerator[Json, None]:
    async with contextlib.aclosing(pages):
        async for page in pages:
            yield page | {"jobs": [_public_row(row) for row in page["jobs"]]}


def _public_row(row: Json) -> Json:
    """A job that was given no name is called after its command, so guests get no name for it."""
    reason = _PUBLIC_REASON.match(row["reason"])
    return {key: value for key, value in row.items() if key in _ROW_KEYS} | {
        "name": row["name"] if row.get("named") else "",
        "reason": reason[0].rstrip() if reason else "",
    }
