"""A `concurrent.futures.Executor` whose calls run as jobs."""

import concurrent.futures
import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from fluxres.client.blocking import Client
from fluxres.client.jobs.connection import JobClient
from fluxres.client.jobs.follow import Chunk, Input, ended_by_itself, follow
from fluxres.client.jobs.handle import Command, words_of
from fluxres.client.jobs.jobspec import build_jobspec
from fluxres.client.jobs.options import Options, options_from
from fluxres.client.jobs.submit import submit_jobspec
from fluxres.model.errors import InputError
from fluxres.model.jobspec import decode_jobspec
from fluxres.wire import jobio
from fluxres.wire.message import Json

P = ParamSpec("P")
T = TypeVar("T")

_WORKER = [sys.executable, "-P", "-m", "fluxres.client.jobs.worker"]
_LAST_WORDS_BYTES = 2000


class JobError(Exception):
    """A job ended without giving its result. `row` says how."""

    def __init__(self, row: Json, stderr: bytes = b"") -> None:
        super().__init__(row, stderr)
        self.row, self.stderr = row, stderr

    def __str__(self) -> str:
        words = self.stderr[-_LAST_WORDS_BYTES:].decode(errors="replace").strip()
        row = self.row
        return f"job {row['id']} {row['state']}: {row['reason']}\n{words}".strip(": \n")


class _Ended(NamedTuple):
    """A job's last row, and the output of its last attempt."""

    row: Json
    stdout: bytes
    stderr: bytes


class JobFuture(concurrent.futures.Future[T]):
    """It stays pending until its job has ended, so `cancel` can end a job that runs."""

    job_id: int | None = None  # Set once the job is submitted.


class Executor(concurrent.futures.Executor):
    """`options` hold for all its jobs. They are canceled if this process dies.

    Up to `max_jobs` are queued or running at once. Each takes threads and three sockets here.
    """

    def __init__(self, uri: str | None = None, *, max_jobs: int = 200, **options: Any) -> None:
        with JobClient(uri) as client:
            self._uri, self._restart_s = client.uri, client.restart_s
        self._options = options_from(options)
        self._threads = concurrent.futures.ThreadPoolExecutor(max_jobs, "fluxres-job")
        self._pending: set[JobFuture[Any]] = set()
        self._lock = threading.Lock()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> JobFuture[T]:
        """Call a function in a job of one task. What it prints comes to stderr when it ends."""
        import cloudpickle

        options = self._options
        if any((options.input, options.output, options.label_io, options.setopt)):
            raise InputError("a function's job needs its streams: leave out input and output")
        jobspec = build_jobspec(_WORKER, _named(options, fn))
        if not _has_one_task(jobspec):
            raise InputError("a function runs in one task: ask for more with cores_per_task")
        call = pickle.dumps((sys.path, cloudpickle.dumps((fn, args, kwargs))))
        return self._start(jobspec, options, call, _result_of_function)

    def submit_command(
        self, command: Command, *, stdin: bytes = b"", **options: Any
    ) -> JobFuture[subprocess.CompletedProcess[bytes]]:
        """Run a command, and capture its output. An exit status other than 0 is a result too."""
        words, chosen = words_of(command), options_from(self._options._asdict() | options)

        def result_of(ended: _Ended) -> subprocess.CompletedProcess[bytes]:
            row = ended.row
            if not ended_by_itself(row):
                raise JobError(row, ended.stderr)
            return subprocess.CompletedProcess(words, row["status"], ended.stdout, ended.stderr)

        return self._start(build_jobspec(words, chosen), chosen, stdin, result_of)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            pending = list(self._pending)
        for future in pending if cancel_futures else ():
            future.cancel()
        self._threads.shutdown(wait)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After Ctrl-C, nobody wants to wait for the queue."""
        self.shutdown(cancel_futures=kind is KeyboardInterrupt)

    def _start(
        self, jobspec: Json, options: Options, stdin: bytes, result_of: Callable[[_Ended], T]
    ) -> JobFuture[T]:
        future = JobFuture[T]()

        def work() -> None:
            try:
                result = None if future.cancelled() else self._run(future, jobspec, options, stdin)
                if future.set_running_or_notify_cancel() and result:
                    future.set_result(result_of(result))
            except BaseException as error:
                if future.running() or future.set_running_or_notify_cancel():
                    future.set_exception(error)

        with self._lock:
            self._threads.submit(work)
            self._pending.add(future)
        future.add_done_callback(self._forget)
        return future

    def _forget(self, future: Any) -> None:
        with self._lock:
            self._pending.discard(future)

    def _run(self, future: JobFuture[T], jobspec: Json, options: Options, stdin: bytes) -> _Ended:
        with JobClient(self._uri, self._restart_s) as client:
            more = {"mode": "attached", "stdin": bool(stdin)}
            future.job_id = job_id = submit_jobspec(client.broker, jobspec, options, **more).start
            future.add_done_callback(lambda _: future.cancelled() and self._cancel(job_id))
            feeder = Input(client, lambda at: stdin[at : at + jobio.MAX_INPUT_BYTES])
            streams = {jobio.STDOUT: bytearray(), jobio.STDERR: bytearray()}
            for item in follow(client, job_id, files=False, feeder=feeder if stdin else None):
                if isinstance(item, Chunk):
                    streams[item.stream] += item.data
                elif "requeued" in item:
                    streams = {stream: bytearray() for stream in streams}
                elif "finish" in item:
                    row = item["finish"]
        return _Ended(row, *map(bytes, streams.values()))

    def _cancel(self, job_id: int) -> bool:
        with contextlib.suppress(OSError), Client(self._uri) as client:
            client.rpc("job-manager.cancel", {"ids": [job_id]})
        return True


def _named(options: Options, function: object) -> Options:
    return options._replace(job_name=options.job_name or getattr(function, "__name__", "function"))


def _has_one_task(jobspec: Json) -> bool:
    spec = decode_jobspec(jobspec)
    return spec.tasks == 1 and spec.options.per_resource is None


def _result_of_function(ended: _Ended) -> Any:
    row = ended.row
    if not ended.stdout or row["reason"] not in ("", "exit status 1"):
        raise JobError(row, ended.stderr)
    sys.stderr.write(ended.stderr.decode(errors="replace"))
    result, error = pickle.loads(ended.stdout)
    if error is not None:
        raise error
    return result
