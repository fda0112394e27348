"""Follows a job that this command waits for, through lost links and a reload of the module."""

import errno
import sys
import time
from collections.abc import Iterator

from fluxres.client import Client
from fluxres.model.errors import inert
from fluxres.wire.message import Json

_SLOW_S = 2.0
_RETRY_S, _GIVE_UP_S = 0.1, 60.0
_PASSING = (errno.ENOSYS, errno.EHOSTUNREACH)


def responses(client: Client, topic: str, request: Json) -> Iterator[Json]:
    """The caller updates `request` as it goes, so that a new stream takes up where one broke."""
    failures = 0
    while True:
        try:
            for response in client.stream(topic, request):
                failures = 0
                yield response
            return
        except OSError as error:
            failures += 1
            if error.errno not in _PASSING or failures * _RETRY_S > _GIVE_UP_S:
                raise
        time.sleep(_RETRY_S)


def news_of(client: Client, id_: int) -> Iterator[Json]:
    """Ends with the job's last row. A terminal is told why a job is slow to start."""
    request: Json = {"id": id_, "after": 0}
    if sys.stderr.isatty():
        _tell_if_slow(client, request)
    for news in responses(client, "job-manager.attach", request):
        request["after"] = news.get("number")
        yield news
        if "finish" in news:
            return
    raise OSError(errno.ENODATA, f"the instance shut down before job {id_} had ended")


def _tell_if_slow(client: Client, request: Json) -> None:
    with client.stream("job-manager.attach", request) as peek:
        try:
            peek.next(_SLOW_S)
        except TimeoutError:
            for page in client.stream("job-manager.list", {"ids": [request["id"]]}):
                if reason := page["jobs"][0]["reason"]:
                    print(inert(f"fluxres: job {request['id']}: {reason}"), file=sys.stderr)


def report(row: Json) -> int:
    """Say why a job ended, unless its tasks' exit status says it all. Returns that status."""
    if row["reason"] and not row["reason"].startswith("exit status"):
        print(inert(f"fluxres: job {row['id']} {row['state']}: {row['reason']}"), file=sys.stderr)
    return int(row["status"])
