"""Waits for many jobs: with a progress bar, their output, and a report of those that failed."""

import contextlib
import errno
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import tell
from fluxres.client.jobs.connection import JobClient
from fluxres.model.duration import format_duration
from fluxres.model.errors import brief, count_of
from fluxres.model.jobid import format_job_ids
from fluxres.wire.jobio import STDERR, STDOUT
from fluxres.wire.message import Json

_MAX_REPORTED = 10
_LONGEST_TIMER_S = 1e8
_MAX_WATCHED = 32  # The output of later jobs waits on their nodes for its turn.


def add_progress(parser: Parser) -> None:
    parser.add_flag("--progress", help="while waiting, show a bar (default: on a terminal)")
    parser.add_flag("--jps", help="show the jobs that end each second in the bar")


@contextlib.contextmanager
def time_limit(timeout_s: float | None, failure: str) -> Iterator[None]:
    """Interrupts whatever the block waits for, even a new connection."""

    def give_up(*_: object) -> None:
        raise OSError(errno.ETIME, f"{failure} within {format_duration(timeout_s or 0)}")

    if timeout_s is not None and timeout_s < _LONGEST_TIMER_S:
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, max(timeout_s, 0.05))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Waiter:
    def __init__(self, client: JobClient, args: Args) -> None:
        self._client, self._args = client, args
        self._fds: dict[int, tuple[int, int]] = {}  # Where each job's stdout and stderr go.
        self._one_writer = threading.Lock()
        self.ids: list[int] = []

    def add(self, ids: Iterable[int], out: int = 1, error: int = 2) -> None:
        new = dict.fromkeys(ids, (out, error))
        self._fds |= new
        self.ids += new

    def wait(self, *, with_output: bool = False, label: bool = False) -> int:
        """Returns the jobs' highest status."""
        status, failed = 0, []
        is_due = len(self._fds) > 1 and sys.stderr.isatty() and not with_output
        with self._bar(self._args.progress or is_due) as advance:
            for row in self._watched(label) if with_output else self._client.ended(self.ids):
                if row["status"]:
                    status = max(status, row["status"])
                    failed.append(row["id"])
                if self._args.verbose or (row["status"] and len(failed) <= _MAX_REPORTED):
                    tell(outcome(row))
                advance(len(failed))
        if failed and len(self._fds) > 1:
            tell(
                f"{count_of(len(failed), 'job')} did not complete. To run only those again: "
                f"fluxres job rerun {format_job_ids(self.ids)}"
            )
        return status

    def wait_for_event(self, name: str) -> int:
        from fluxres.cli.job.eventlog import events_of

        if name == "clean":
            return self.wait(with_output=self._args.watch)
        status = 0
        log, name = ("exec", name[5:]) if name.startswith("exec.") else ("", name)
        with self._bar(self._args.progress) as advance:
            for job_id in self.ids:
                events = events_of(self._client, job_id, log, follow=True)
                if not any(event["name"] == name for event in events):
                    row = next(self._client.rows(ids=[job_id]))
                    tell(f"job {job_id} had no event {brief(name)}; {outcome(row)}")
                    status = 1
                advance(0)
        return status

    @contextlib.contextmanager
    def _bar(self, is_shown: bool) -> Iterator[Callable[[int], None]]:
        """Yields a function to call as each job ends, with how many have failed."""
        if not is_shown:
            yield lambda _: None
            return
        from rich import progress
        from rich.console import Console

        columns = [progress.BarColumn(), progress.MofNCompleteColumn(), "{task.description}"]
        columns += [progress.TimeElapsedColumn(), progress.TimeRemainingColumn()]
        console = Console(stderr=True, soft_wrap=True)
        with progress.Progress(*columns, console=console, redirect_stdout=False) as bar:  # type: ignore[arg-type]
            task_id = bar.add_task("ended", total=len(self._fds))

            def advance(failed: int) -> None:
                words = ["ended", f"{failed} failed"] if failed else ["ended"]
                if self._args.jps and (elapsed_s := bar.tasks[0].elapsed):
                    words.append(f"{(bar.tasks[0].completed + 1) / elapsed_s:.1f} jobs/s")
                bar.update(task_id, advance=1, description=", ".join(words))

            yield advance

    def _watched(self, label: bool) -> Iterator[Json]:
        """Each job's last row, after its output."""
        import queue

        waiting, rows = iter(self.ids), queue.SimpleQueue[Json | OSError]()

        def watch() -> None:
            try:
                with self._client.another() as client:
                    for job_id in waiting:
                        rows.put(self._show(client, job_id, label))
            except OSError as error:
                rows.put(error)

        for _ in range(min(len(self._fds), _MAX_WATCHED)):
            threading.Thread(target=watch, daemon=True).start()
        for _ in self._fds:
            if isinstance(row := rows.get(), OSError):
                raise row
            yield row

    def _show(self, client: JobClient, job_id: int, label: bool) -> Json:
        from fluxres.cli.job.console import Output
        from fluxres.client.jobs.follow import Chunk, follow

        output = Output(dict(zip((STDOUT, STDERR), self._fds[job_id], strict=True)), label=label)
        for item in follow(client, job_id, files=True):
            if isinstance(item, Chunk):
                with self._one_writer:
                    if self._args.progress and sys.stderr.isatty():
                        output.write(Chunk(STDERR, None, b"\r\033[K"))  # The bar is drawn again.
                    output.write(item)
            elif "finish" in item:
                row: Json = item["finish"]
        return row


def outcome(row: Json) -> str:
    item = f" ({brief(row['item'])})" if row["item"] else ""
    return f"job {row['id']}{item} {row['state']}" + (f": {row['reason']}" if row["reason"] else "")
