"""Follows one job: its news from rank 0, and its output and input on its first node."""

import contextlib
import errno
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from fluxres.client.blocking import Stream
from fluxres.client.jobs.connection import JobClient
from fluxres.client.reconnect import Retry
from fluxres.model.templates import is_per_task
from fluxres.wire import jobio
from fluxres.wire.message import Json

if TYPE_CHECKING:
    from fluxres.model.idset import IdSet

_POLL_FILE_S = 0.5
_TAKE_TURNS_S = 0.05


class Chunk(NamedTuple):
    stream: int  # jobio.STDOUT or jobio.STDERR.
    task: int | None  # A file does not tell.
    data: bytes


def follow(
    client: JobClient,
    job_id: int,
    *,
    files: bool,
    feeder: "Input | None" = None,
    on_failure: Callable[[Json], None] = lambda _: None,
    on_slow: Callable[[], bool] | None = None,
) -> Iterator[Json | Chunk]:
    """The job's news, with each attempt's output after its `tasks`. The last item has `finish`.

    With `files`, output that goes to files is read too. A thread stays attached to the job,
    however slowly the caller reads, and tells `feeder` and `on_failure` at once.
    """
    inbox, is_lost = queue.SimpleQueue[Json | OSError](), threading.Event()

    def relay(own: JobClient) -> None:
        with own:
            try:
                for news in own.news_of(job_id, on_slow):
                    if feeder:
                        feeder.on_news(news)
                    if "failure" in news:
                        on_failure(news["failure"])
                    inbox.put(news)
                    if "finish" in news and not ended_by_itself(news["finish"]):
                        is_lost.set()
            except OSError as error:
                inbox.put(error)
                is_lost.set()

    threading.Thread(target=relay, args=[client.another()], daemon=True).start()
    offsets: dict[tuple[object, ...], int] = {}  # News may come twice, and output must not.
    while True:
        if isinstance(news := inbox.get(), OSError):
            raise news
        yield news
        if "finish" in news:
            return
        if "tasks" in news:
            yield from _Output(client, news["tasks"], files, offsets).chunks(is_lost)


def output_so_far(client: JobClient, tasks: Json) -> Iterator[Chunk]:
    """What an attempt has written until now, to files too. `tasks` is from its news."""
    return _Output(client, tasks, True, {}, follow=False).chunks(threading.Event())


def ended_by_itself(row: Json) -> bool:
    """Whether a job's status says all about its end."""
    return row["state"] == "completed" or bool(row["reason"].startswith("exit status"))


class _Output:
    """Reads one attempt's output. A source is a file's path, or "" for what the node holds."""

    def __init__(
        self,
        client: JobClient,
        tasks: Json,
        files: bool,
        offsets: dict[tuple[object, ...], int],
        *,
        follow: bool = True,
    ) -> None:
        self._follow = follow
        self._client, self._tasks, self._offsets = client, tasks, offsets
        paths = {tasks["error"]: jobio.STDERR, tasks["output"]: jobio.STDOUT}
        self._sources = {
            path: stream
            for path, stream in paths.items()
            if not path or (files and not is_per_task(path, is_path=True))
        }

    def chunks(self, is_lost: threading.Event) -> Iterator[Chunk]:
        """After a break it tries again, unless the job was cut short, or the instance was."""
        retry = Retry(give_up_s=math.inf, restart_s=self._client.restart_s)
        while self._sources:
            try:
                with retry:
                    self._client.broker.reconnect_if_lost()
                    yield from self._read()
            except OSError as error:
                text = f"some output of job {self._tasks['key'][0]} is lost: {error.strerror}"
                raise OSError(error.errno, text) from None
            if is_lost.is_set():
                return
            if self._sources and (row := self._row_if_over()):
                if not ended_by_itself(row):  # The node may be gone. The job's reason says why.
                    return
                retry.give_up_s = self._client.give_up_s

    def _read(self) -> Iterator[Chunk]:
        with contextlib.ExitStack() as stack:
            streams = {path: stack.enter_context(self._open(path)) for path in self._sources}
            while self._sources:
                for path in list(self._sources):
                    with contextlib.suppress(TimeoutError):
                        yield from self._read_next(path, streams[path])

    def _place(self, path: str) -> tuple[object, ...]:
        """A later attempt appends to the same file."""
        return (path,) if path else tuple(self._tasks["key"])

    def _open(self, path: str) -> Stream[bytes]:
        key, offset = self._tasks["key"], self._offsets.get(self._place(path), 0)
        topic, request = "exec.output", {"key": key, "offset": offset, "follow": self._follow}
        if path:
            until = key if self._follow else None
            topic, request = "exec.read", {"path": path, "offset": offset, "follow": until}
        return self._client.broker.stream_raw(topic, request, rank=self._tasks["rank"])

    def _read_next(self, path: str, stream: Stream[bytes]) -> Iterator[Chunk]:
        try:
            payload = stream.next(_TAKE_TURNS_S if len(self._sources) > 1 else None)
        except FileNotFoundError:  # The node holds no output of this job.
            payload = None
        except PermissionError:
            if not path:
                raise
            yield from self._read_here(path)
            payload = None
        if payload is None:
            del self._sources[path]
            return
        place = self._place(path)
        self._offsets[place] = self._offsets.get(place, 0) + len(payload)
        if path:
            yield Chunk(self._sources[path], None, payload)
        else:
            yield from map(Chunk._make, jobio.unpack_output(payload))

    def _read_here(self, path: str) -> Iterator[Chunk]:
        """No broker reads a file for a guest, so this must be on a file system that is shared."""
        place, is_over = self._place(path), False
        while not is_over:
            is_over = self._row_if_over() is not None
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    file.seek(self._offsets.get(place, 0))
                    while data := file.read(2**18):
                        self._offsets[place] = file.tell()
                        yield Chunk(self._sources[path], None, data)
            time.sleep(0 if is_over else _POLL_FILE_S)

    def _row_if_over(self) -> Json | None:
        """The job's row, if this attempt is known to have ended."""
        job_id, starttime = self._tasks["key"]
        with contextlib.suppress(OSError):
            row = next(self._client.rows(ids=[job_id]))
            return row if row["state"] != "running" or row["t_start"] != starttime else None
        return None


class Input:
    """A thread that passes input on to a job's tasks, one attempt after another."""

    def __init__(
        self,
        client: JobClient,
        read: Callable[[int], bytes],
        *,
        receivers: "IdSet | None" = None,
    ) -> None:
        """`read` is given how many bytes the attempt has had. Only `receivers` get any."""
        self._uri, self._restart_s = client.uri, client.restart_s
        self._read, self._receivers = read, receivers
        self._attempts = queue.SimpleQueue[Json | None]()
        self._key = None

    def on_news(self, news: Json) -> None:
        if "finish" in news:
            self._attempts.put(None)
        elif "tasks" in news and news["tasks"]["key"] != self._key:
            if self._key is None:
                threading.Thread(target=self._run, daemon=True).start()
            self._key = news["tasks"]["key"]
            self._attempts.put(news["tasks"])

    def _run(self) -> None:
        with contextlib.suppress(OSError), JobClient(self._uri, self._restart_s) as client:
            while tasks := self._attempts.get():
                with contextlib.suppress(OSError):  # The attempt has ended.
                    self._feed(client, tasks)

    def _feed(self, client: JobClient, tasks: Json) -> None:
        key, rank, offset = tuple(tasks["key"]), tasks["rank"], 0
        if self._receivers is not None:
            from fluxres.model.idset import IdSet

            others = IdSet.below(2**20) - self._receivers
            client.rpc("exec.close-input", {"key": key, "tasks": str(others)}, rank=rank)
        while True:
            data = self._read(offset)
            self._send(client, jobio.pack_input(key, offset, data), rank)
            if not data:
                return
            offset += len(data)

    def _send(self, client: JobClient, payload: bytes, rank: int) -> None:
        retry = Retry(give_up_s=math.inf, restart_s=self._restart_s)
        while self._attempts.empty():
            with retry:
                client.broker.reconnect_if_lost()
                return client.broker.rpc_raw("exec.input", payload, rank=rank)
        raise OSError(errno.EPIPE, "the attempt has ended")
