"""Tells the scheduler of jobs that took over an ended job's resources without its word.

While all waiting jobs are equal, there is nothing to decide: the oldest gets what comes free. A
scheduler may leave that step to the job manager, which saves a round trip for each job of a sweep.
It then hears of these *successions* afterwards, many at a time, and confirms each list.
"""

import asyncio
from collections import deque
from collections.abc import Callable

from fluxres.modules.job_manager.events import Allocation
from fluxres.wire.message import Json

TOPIC = "sched.succession"

_GATHER_S = 0.1


class Successions:
    def __init__(self, send: Callable[[Json], None]) -> None:
        self._send = send
        self._untold: list[tuple[int, int, float, float]] = []
        self._unconfirmed: deque[list[int]] = deque()  # The successors of each list that was sent.
        self._news: set[int] = set()  # The successors that are untold or unconfirmed.
        self._is_catching_up = False

    def allow(self, job_id: int) -> bool:
        """Whether this job may be a successor now."""
        return not (self._is_catching_up or job_id in self._news)

    def add(self, ended_id: int, successor_id: int, allocation: Allocation) -> None:
        if not self._untold:
            asyncio.get_running_loop().call_later(_GATHER_S, self.tell)
        self._untold.append((ended_id, successor_id, allocation.starttime, allocation.expiration))
        self._news.add(successor_id)

    def tell(self) -> None:
        """This must come before any other request, so that the scheduler hears all in order."""
        if untold := self._untold:
            self._untold = []
            self._unconfirmed.append([successor_id for _, successor_id, *_ in untold])
            self._send({"jobs": untold})

    def on_confirmed(self) -> None:
        if self._unconfirmed:
            self._news.difference_update(self._unconfirmed.popleft())
        self._is_catching_up &= bool(self._unconfirmed)

    def is_news(self, job_id: int) -> bool:
        """Whether the scheduler may think that the job still waits. Its answer is then void."""
        return job_id in self._news

    def let_catch_up(self) -> None:
        """After a void grant. Otherwise each next one could be void too, and cores stay idle."""
        self._is_catching_up = True
        self.tell()
