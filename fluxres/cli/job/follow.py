"""Follows a job that this command waits for, through lost links, reloads and restarts."""

import errno
import sys
from collections.abc import Callable, Iterator
from functools import partial

from fluxres.client import Client
from fluxres.client.blocking import Stream
from fluxres.client.reconnect import GIVE_UP_S, Retry, is_restartable
from fluxres.model.errors import inert
from fluxres.wire.message import Json

_SLOW_S = 2.0


class JobClient(Client):
    """Jobs outlive rank 0 of a system instance, and so must the commands that wait for them."""

    def __init__(self) -> None:
        super().__init__()
        self.restart_s = GIVE_UP_S if is_restartable(self) else 0.0


def responses(
    client: JobClient, topic: str, request: Json, on_slow: Callable[[], None] | None = None
) -> Iterator[Json]:
    """The caller updates `request` as it goes, so that a new stream takes up where one broke."""
    retry = Retry(restart_s=client.restart_s)
    while True:
        with retry:
            client.reconnect_if_lost()
            stream = client.stream(topic, request)
            for response in _noting_delay(stream, on_slow) if on_slow else stream:
                retry.reset()
                on_slow = None
                yield response
            return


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
