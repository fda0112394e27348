"""What one task's exit means for the rest of the job. Only the job's first shell decides this."""

import os
import signal
from collections.abc import Callable

from fluxres.shell.loop import Loop
from fluxres.shell.plan import Plan


class ExitPolicy:
    """Notes the first failure, and carries out exit-on-error and exit-timeout."""

    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        tell_broker: Callable[..., None],
        fail: Callable[[str, str, int], None],
    ) -> None:
        self._loop, self._plan, self._tell_broker, self._fail = loop, plan, tell_broker, fail
        self._has_failure = False
        self._first_exit, self._first_wait_status = "", 0

    def on_exit(self, task: int, rank: int, host: str, wait_status: int) -> None:
        plan = self._plan
        if wait_status and not self._has_failure:
            self._has_failure = True
            self._tell_broker("failed", task, rank, host, wait_status)
            if plan.exit_on_error and plan.size > 1:
                note = f"{describe_exit(task, host, wait_status)}, and exit-on-error is set"
                self._fail("task-exit", note, wait_status)
        if plan.exit_timeout_s is not None and plan.size > 1 and not self._first_exit:
            self._first_exit = describe_exit(task, host, wait_status)
            self._first_wait_status = wait_status
            self._loop.after(plan.exit_timeout_s, self._time_out)

    def on_last_exit(self) -> None:
        self._loop.cancel(self._time_out)

    def _time_out(self) -> None:
        note = f"{self._first_exit}, and others still ran {self._plan.exit_timeout_s:g}s later"
        self._fail("task-exit", note, self._first_wait_status)


def describe_exit(task: int, host: str, wait_status: int) -> str:
    if (code := os.waitstatus_to_exitcode(wait_status)) >= 0:
        return f"task {task} on {host} exited with {code}"
    return f"task {task} on {host} was killed by signal {-code} ({signal.strsignal(-code)})"
