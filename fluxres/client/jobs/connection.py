"""A client for waiting on jobs, through lost links, reloads and restarts of rank 0."""

import contextlib
import errno
from collections.abc import Callable, Iterable, Iterator

from fluxres.client.blocking import Client
from fluxres.client.reconnect import GIVE_UP_S, Retry, restart_patience_s
from fluxres.wire.message import Json

_SLOW_S, _SLOWEST_S = 2.0, 60.0


class JobClient:
    """Jobs outlive rank 0 of a system instance, and so must those who wait for them."""

    def __init__(self, uri: str | None = None, restart_s: float | None = None) -> None:
        self.broker = Client(uri)  # Requests that are made on it are not tried again.
        self.uri, self.rpc = self.broker.uri, self.broker.rpc
        if restart_s is None:
            restart_s = 0.0
            with contextlib.suppress(FileNotFoundError):  # Only a system instance has this.
                restart_s = restart_patience_s(self.broker.attribute("exec.reattach-timeout"))
        self.restart_s = restart_s  # For its own broker.
        self.give_up_s = max(GIVE_UP_S, restart_s)  # For a module, or for another rank.

    def __enter__(self) -> "JobClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.broker.close()

    def another(self) -> "JobClient":
        """A second connection, for another thread."""
        return JobClient(self.uri, self.restart_s)

    def responses(
        self, topic: str, request: Json, timeout_s: float | None = None
    ) -> Iterator[Json]:
        """The caller updates `request` as it goes, so a new stream takes up where one broke."""
        retry = Retry(give_up_s=self.give_up_s, restart_s=self.restart_s)
        while True:
            with retry:
                self.broker.reconnect_if_lost()
                with self.broker.stream(topic, request) as stream:
                    while (response := stream.next(timeout_s)) is not None:
                        retry.reset()
                        yield response
                return

    def insist(self, topic: str, request: Json | None = None, *, rank: int | None = None) -> Json:
        """`rpc`, for a request that does no harm if it arrives twice."""
        retry = Retry(give_up_s=self.give_up_s, restart_s=self.restart_s)
        while True:
            with retry:
                self.broker.reconnect_if_lost()
                return self.rpc(topic, request, rank=rank)

    def rows(self, **query: object) -> Iterator[Json]:
        """The jobs that `job-manager.list` finds."""
        with self.broker.stream("job-manager.list", query) as pages:
            for page in pages:
                yield from page["jobs"]

    def news_of(self, job_id: int, on_slow: Callable[[], bool] | None = None) -> Iterator[Json]:
        """The responses of `job-manager.attach`. The last has `finish`.

        `on_slow` is called, in a thread of its own, if the job takes long to start. While it
        returns True it is called again, less and less often.
        """
        request: Json = {"id": job_id, "after": 0, "output": False}
        has_news = None
        if on_slow:
            import threading

            has_news = threading.Event()
            threading.Thread(target=_remind, args=(on_slow, has_news.wait), daemon=True).start()
        for news in self.responses("job-manager.attach", request):
            if has_news:
                has_news.set()
            request["after"] = news.get("number")
            yield news
            if "finish" in news:
                return
        raise OSError(errno.ENODATA, f"the instance shut down before job {job_id} had ended")

    def ended(self, ids: Iterable[int], timeout_s: float | None = None) -> Iterator[Json]:
        """Each job's last row. Within a run of ids, they come in the order that the jobs end."""
        for run in runs_of(ids):
            left = set(run)
            request = {"id": run.start, "count": len(run), "ordered": False}
            for page in self.responses("job-manager.wait", request, timeout_s):
                for row in page["jobs"]:
                    if row["id"] in left:  # A new stream repeats some.
                        left.remove(row["id"])
                        yield row
            if left:
                self._explain_absence(min(left))

    def _explain_absence(self, job_id: int) -> None:
        try:
            self.rpc("job-manager.lookup", {"id": job_id})
        except FileNotFoundError:
            raise
        except OSError:
            pass
        raise OSError(errno.ENODATA, f"the instance shut down before job {job_id} ended")


def runs_of(ids: Iterable[int]) -> list[range]:
    runs: list[range] = []
    for job_id in sorted(set(ids)):
        start = runs.pop().start if runs and runs[-1].stop == job_id else job_id
        runs.append(range(start, job_id + 1))
    return runs


def _remind(on_slow: Callable[[], bool], wait_for_news: Callable[[float], bool]) -> None:
    pause_s = _SLOW_S
    while not wait_for_news(pause_s) and on_slow():
        pause_s = min(2 * pause_s, _SLOWEST_S)
