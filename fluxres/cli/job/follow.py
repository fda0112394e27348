"""Follows a job that this command waits for, through lost links, reloads and restarts."""

import errno
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from fluxres.client import Client
from fluxres.client.blocking import Stream
from fluxres.client.resuming import GIVE_UP_S, RETRY_S, is_restartable, redial
from fluxres.client.session import PASSING_ERRORS
from fluxres.model.errors import inert
from fluxres.wire.message import Json

_SLOW_S = 2.0


class JobClient(Client):
    """Jobs outlive rank 0 of a system instance, and so must the commands that wait for them."""

    def __init__(self) -> None:
        super().__init__()
        self._is_restartable = is_restartable(self)

    def recover(self, error: OSError) -> None:
        """Raises `error` unless the request is worth sending again."""
        if error.errno == errno.ECONNRESET and self._is_restartable:
            self.close()
            redial(super().__init__, error)
        elif error.errno not in PASSING_ERRORS:
            raise error


def responses(
    client: JobClient, topic: str, request: Json, on_slow: Callable[[], None] | None = None
) -> Iterator[Json]:
    """The caller updates `request` as it goes, so that a new stream takes up where one broke."""
    failures = 0
    while True:
        try:
            stream = client.stream(topic, request)
            for response in _noting_delay(stream, on_slow) if on_slow else stream:
                failures, on_slow = 0, None
                yield response
            return
        except OSError as error:
            failures += 1
            if failures * RETRY_S > GIVE_UP_S:
                raise
            client.recover(error)
        time.sleep(RETRY_S)


def insist(client: JobClient, topic: str, request: Json) -> None:
    """For a request that does no harm if it arrives twice."""
    for _ in responses(client, topic, request):
        pass


def news_of(client: JobClient, id_: int) -> Iterator[Json]:
    """Ends with the job's last row. A terminal is told why a job is slow to start."""
    request: Json = {"id": id_, "after": 0}
    on_slow = partial(_tell_reason, client, id_) if sys.stderr.isatty() else None
    for news in responses(client, "job-manager.attach", request, on_slow):
        request["after"] = news.get("number")
        yield news
        if "finish" in news:
            return
    raise OSError(errno.ENODATA, f"the instance shut down before job {id_} had ended")


def _noting_delay(stream: Stream[Json], on_slow: Callable[[], None]) -> Iterator[Json]:
    try:
        if (first := stream.next(_SLOW_S)) is not None:
            yield first
    except TimeoutError:
        on_slow()
    yield from stream


def _tell_reason(client: Client, id_: int) -> None:
    for page in client.stream("job-manager.list", {"ids": [id_]}):
        if reason := page["jobs"][0]["reason"]:
            print(inert(f"fluxres: job {id_}: {reason}"), file=sys.stderr)


def report(row: Json) -> int:
    """Say why a job ended, unless its tasks' exit status says it all. Returns that status."""
    if row["reason"] and not row["reason"].startswith("exit status"):
        print(inert(f"fluxres: job {row['id']} {row['state']}: {row['reason']}"), file=sys.stderr)
    return int(row["status"])
