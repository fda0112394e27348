"""One run, as rank 0 sees it: what is wanted of it, and how far all its ranks have come.

The first rank starts alone, since its shell must listen before the others can join it.
"""

from collections.abc import Callable

from msgspec.structs import replace

from fluxres.broker.module import Context
from fluxres.messages.exec import Finished, Raised, Start
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.job_exec.fanout import Fanout, without_status
from fluxres.modules.job_exec.node import Node
from fluxres.modules.job_exec.placement import place
from fluxres.modules.job_exec.protocol import Watch

_MAX_SIGNALS = 64  # That are kept for ranks which are out of reach.
_RANK_0 = IdSet([0])


class Coordinator:
    def __init__(
        self, context: Context, node: Node, start: Start, on_change: Callable[["Coordinator"], None]
    ) -> None:
        self.key, self.abandoned = start.key, EMPTY
        self.created_at, self.is_resumed = context.clock.monotonic(), start.resume
        self._clock, self._on_change = context.clock, on_change
        self._fault, is_instance, spare = "", start.brokers, EMPTY
        try:
            spec, placement = place(start)
            self.ranks, expiration = placement.ranks, start.R["execution"].get("expiration")
            if spec.is_instance:
                is_instance, spare = (
                    True,
                    self.ranks - self.ranks.head(1) if spec.keeps_going else EMPTY,
                )
        except ValueError as error:
            self.ranks, expiration, self._fault = _RANK_0, 0.0, str(error)
        if context.config.site.simulate:
            self.ranks = _RANK_0
        self._unasked = self.ranks
        expiration = expiration or 0.0
        left_s = expiration - self._clock.time()
        self._watch = Watch(start.key, self.ranks, start, start.resume, expiration, left_s)
        self._watch.is_instance = self.is_instance = is_instance
        self._watch.spare = spare
        self._fanout = Fanout(context, node, self._watch, self._advance)
        self.progress = self._fanout.progress

    def begin(self) -> None:
        if self._fault:
            now = self._clock.time()
            self.progress.raised = Raised(self.key, now, "exec", self._fault, 126 << 8)
            self._fanout.count_as_finished(self.ranks, Finished(self.key, now))
            self._on_change(self)
            return
        first = self.ranks if len(self.ranks) == 1 else self.ranks.head(1)
        self._unasked -= first
        self._fanout.send_to(first)

    def _advance(self) -> None:
        progress, unfinished = self.progress, self._fanout.unfinished
        if len(self.ranks) > 1 and not progress.finished:
            # The first shell outlasts the others, unless the run is ending.
            has_first_ended = self._unasked and self.ranks.first not in unfinished
            if progress.raised or has_first_ended:
                self._end()
            if self._unasked and (progress.started or self._watch.start is None):
                self._ask_the_rest()
        self._on_change(self)

    def _ask_the_rest(self) -> None:
        rest, self._unasked = self._unasked, EMPTY
        if self._watch.start is None and not self._watch.resume:
            self._fanout.count_as_finished(rest, Finished(self.key, self._clock.time()))
        else:
            self._watch = self._changed(endpoint=self.progress.endpoint)
            self._fanout.set_watch(self._watch)
            self._fanout.send_to(rest)

    def _changed(self, **changes: object) -> Watch:
        watch = replace(self._watch, **changes)
        watch.time_left_s = watch.expiration - self._clock.time()
        return watch

    def _update(self, **changes: object) -> None:
        self._watch = self._changed(**changes)
        self._fanout.update(self._watch)

    def _end(self) -> None:
        if self._watch.start is not None:
            self._update(start=None)

    def cancel(self) -> None:
        self._end()
        self._advance()

    def signal(self, signum: int, number: int) -> None:
        name = number or self._clock.time()
        while not number and name in dict(self._watch.signals):
            name += 1e-3
        if name not in dict(self._watch.signals):
            self._update(signals=(*self._watch.signals, (name, signum))[-_MAX_SIGNALS:])

    def extend(self, expiration: float) -> None:
        if expiration != self._watch.expiration:
            self._update(expiration=expiration)

    def abandon(self, ranks: IdSet) -> None:
        """Rank 0 is never offline. Under --simulate it stands for all, and the run just ends.

        A child instance goes on while it has its first rank, unless it is canceled too.
        """
        goes_on = self._watch.is_instance and self.ranks.first not in ranks
        self.abandoned |= (ranks & self.ranks) - _RANK_0
        if lost := self.abandoned & self._fanout.unfinished:
            self._unasked -= lost
            finished = self._fanout.lost(lost)
            self._fanout.count_as_finished(lost, without_status(finished) if goes_on else finished)
        if lost and goes_on:
            self._update()
        elif not goes_on and (lost or self._watch.start is not None):
            self._update(start=None)
        self._advance()

    def close(self) -> None:
        self._fanout.close()
