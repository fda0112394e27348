"""Keeps a configured rank pending until hwloc has shown that it has what it should."""

import asyncio
import os
from collections.abc import Callable
from functools import partial

from fluxres.broker.changed import Changed
from fluxres.messages.resource import VERIFY
from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.verify import Policy, hostname_fault
from fluxres.modules.resource import drain, events
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.prober import Prober

_RETRY_S = 1.0


class Verifier:
    def __init__(
        self, policy: Policy | None, prober: Prober, log: Log, on_change: Callable[[], None]
    ) -> None:
        self._policy, self._prober, self._given = policy, prober, ResourceSet()
        self._log, self._on_change, self._has_news = log, on_change, Changed()
        self.unverified = self._judging = EMPTY

    def expect(self, given: ResourceSet) -> None:
        """What the ranks should have. Those for which that is news are verified, again or anew."""
        if self._policy:
            news, self._given = given.differences_from(self._given), given
            self.unverified = (self.unverified | news) & given.ranks
            self._judging -= news
            self._prober.want(given.ranks)
            self._has_news.notify()

    def on_probe(self) -> None:
        self._has_news.notify()

    def on_left(self, ranks: IdSet) -> None:
        self.unverified |= ranks & self._given.ranks
        self._judging -= ranks

    async def run(self) -> None:
        if self._policy is None:
            return
        prober = self._prober
        while True:
            while not (ranks := self.unverified & prober.ranks):
                await self._has_news.wait()
            self._judging = ranks
            names = {"": ranks}
            if self._policy.hostname == "strict":
                names = await prober.hostnames(ranks)
                self._judging &= IdSet.union_of(names.values()) & prober.ranks
            verdicts = self._verdicts(self._policy, self._judging, names)
            try:
                await self._log.submit(partial(_apply, verdicts))
            except OSError:  # The store is failing, and they stay pending.
                await asyncio.sleep(_RETRY_S)
            else:
                self.unverified -= self._judging
                self._on_change()
                if ranks - IdSet.union_of(names.values()):  # They gave no name, and stay pending.
                    await asyncio.sleep(_RETRY_S)

    def _verdicts(self, policy: Policy, ranks: IdSet, names: dict[str, IdSet]) -> dict[str, IdSet]:
        """The reason to drain each rank; empty for those that pass.

        `names` are those of the ranks' machines. An empty one is not compared.
        """
        given = self._given.select(ranks)
        expected = rankmap.group(
            ((shape, size), held) for shape, size, held in rankmap.cross(given.shapes, given.memory)
        )
        verdicts = []
        for should, facts, held in rankmap.cross(expected, self._prober.found):
            if should and should[0] and facts:
                found = facts.shape, facts.memory_bytes
                fault = policy.fault(should[0], should[1], *found, can_see_gpus=facts.can_see_gpus)
                verdicts.append((fault, held))
        misnamed = {
            rank: fault
            for name, held in names.items()
            if name
            for rank in held & ranks
            if (fault := hostname_fault(given.nodes.host_of(rank), name))
        }
        # As in Flux, a wrong name is the whole reason: the hardware is then another host's.
        wrong = IdSet(misnamed)
        verdicts = [(fault, held - wrong) for fault, held in verdicts]
        return rankmap.group([*verdicts, *((fault, IdSet([r])) for r, fault in misnamed.items())])


def _apply(verdicts: dict[str, IdSet], draft: Draft) -> None:
    for fault, ranks in verdicts.items():
        held = draft.state.drains.held_by(VERIFY, ranks)
        order = drain.Order(ranks, os.getuid(), fault or "verified", "overwrite", VERIFY)
        if not fault and held:
            drain.post(
                draft, events.Undrain, order._replace(ranks=IdSet.union_of(r for _, r in held))
            )
        elif fault and (news := ranks - IdSet.union_of(r for d, r in held if d.reason == fault)):
            drain.drain(draft, order._replace(ranks=news))
