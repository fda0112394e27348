"""Keeps a configured rank pending until hwloc has shown that it has what it should."""

import asyncio
import os
from functools import partial

from fluxres.broker.changed import Changed
from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.verify import Policy
from fluxres.modules.resource.commands import orders
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.sensing.prober import Prober
from fluxres.modules.resource.values.drains import VERIFY
from fluxres.modules.resource.values.state import Draft
from fluxres.wire.message import Json

_RETRY_S = 1.0


class Verifier:
    def __init__(self, policy: Policy | None, prober: Prober) -> None:
        self._policy, self._prober, self._given = policy, prober, ResourceSet()
        self.unverified = self._subjects = self._judging = EMPTY

    def expect(self, given: ResourceSet) -> None:
        """What the ranks should have. Those for which that is news are verified, again or anew."""
        if self._policy:
            news, self._given, self._subjects = (
                given.differences_from(self._given),
                given,
                given.ranks,
            )
            self.unverified = (self.unverified | news) & given.ranks
            self._judging -= news
            self._prober.want(given.ranks)

    def on_left(self, ranks: IdSet) -> None:
        self.unverified |= ranks & self._subjects
        self._judging -= ranks

    async def run(self, reslog: Reslog, probed: Changed) -> None:
        if self._policy is None:
            return
        prober = self._prober
        while True:
            while not (ranks := self.unverified & prober.ranks):
                await probed.wait()
            self._judging = ranks
            try:
                await reslog.submit(partial(_apply, self._verdicts(self._policy, prober, ranks)))
            except OSError:  # The store is failing, and they stay pending.
                await asyncio.sleep(_RETRY_S)
            else:
                self.unverified -= self._judging
                reslog.look_again()

    def _verdicts(self, policy: Policy, prober: Prober, ranks: IdSet) -> dict[str, IdSet]:
        """The reason to drain each rank; empty for those that pass."""
        given = self._given.select(ranks)
        expected = rankmap.group(
            ((shape, size), held) for shape, size, held in rankmap.cross(given.shapes, given.memory)
        )
        return rankmap.group(
            (policy.fault(should[0], should[1], facts.shape, facts.memory_bytes), held)
            for should, facts, held in rankmap.cross(expected, prober.found)
            if should and should[0] and facts
        )


def _apply(verdicts: dict[str, IdSet], draft: Draft) -> Json:
    for fault, ranks in verdicts.items():
        held = draft.state.drains.held_by(VERIFY, ranks)
        order = orders.Order(ranks, os.getuid(), fault or "verified", "overwrite", VERIFY)
        if not fault and held:
            orders.undrain(draft, order._replace(ranks=IdSet.union_of(r for _, r in held)))
        elif fault and (news := ranks - IdSet.union_of(r for d, r in held if d.reason == fault)):
            orders.drain(draft, order._replace(ranks=news))
    return {}
