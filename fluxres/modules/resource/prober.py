"""Rank 0's side of probing: who is wanted, who was asked, what they said, and when to try again.

Ranks first tell their input. Then one rank for each distinct input runs hwloc.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from fluxres.broker.module import Context
from fluxres.messages.resource import Gather, Probed, Step
from fluxres.model import rankmap
from fluxres.model.duration import format_duration
from fluxres.model.errors import describe
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_shape
from fluxres.model.shape import Shape

_FIRST_RETRY_S, _LAST_RETRY_S = 1.0, 60.0
_SLACK_S = 5.0  # Beyond the probe's own time limit, for the answer to arrive.


class Facts(NamedTuple):
    shape: Shape
    memory_bytes: int
    xml: str  # A digest.
    holder: int  # The rank that ran the probe, and has the XML.
    can_see_gpus: bool = True  # Whether hwloc would have listed a GPU, had there been one.


class Prober:
    def __init__(self, context: Context, timeout_s: float, on_change: Callable[[], None]) -> None:
        self.found: dict[Facts, IdSet] = {}
        self.failures: dict[str, IdSet] = {}
        self.version = 0  # Grows whenever `found` does.
        self._context, self._timeout_s, self._on_change = context, timeout_s, on_change
        self._wanted = self._online = EMPTY
        self._covered = EMPTY  # Answered, being asked, or waiting to be asked again.
        self._asked = EMPTY
        self._lost_once = EMPTY  # Holders whose XML could not be fetched the last time.
        self._by_input: dict[str, Facts] = {}
        self._sharing: dict[str, IdSet] = {}  # The ranks that wait for each input's probe.
        self._retry_s, self._retry_due = _FIRST_RETRY_S, False

    @property
    def ranks(self) -> IdSet:
        return IdSet.union_of(self.found.values())

    def resources(self, nodes: Nodes) -> ResourceSet:
        found = self.found.items()
        return ResourceSet(
            nodes.select(self.ranks),
            rankmap.group((facts.shape, ranks) for facts, ranks in found),
            rankmap.group(
                (facts.memory_bytes, ranks) for facts, ranks in found if facts.memory_bytes
            ),
        )

    def want(self, ranks: IdSet) -> None:
        """Probe these, now or when they join."""
        self._wanted |= ranks
        if due := (self._wanted & self._online) - self._covered:
            self._covered |= due
            self._asked |= due
            self._context.spawn(self._ask_inputs(due))

    def on_members(self, online: IdSet, left: IdSet) -> None:
        """A rank that comes back may have other hardware, so it is asked again."""
        self._online = online
        if left:
            self._forget(left)
        self.want(EMPTY)

    def lost_xml(self, facts: Facts, problem: str) -> None:
        """The holder could not hand over its XML. Another probe will make a new holder.

        It is a failure only if a living holder loses it twice in a row.
        """
        ranks = self.found.pop(facts, EMPTY)
        self._by_input = {key: one for key, one in self._by_input.items() if one != facts}
        self._asked |= ranks
        if facts.holder in self._online & self._lost_once:
            self._record([], [(problem, ranks)])
        elif ranks:
            self._lost_once |= IdSet([facts.holder])
            self._forget(ranks)
            self.want(EMPTY)

    def got_xml(self, facts: Facts) -> None:
        self._lost_once -= IdSet([facts.holder])

    async def hostnames(self, ranks: IdSet) -> dict[str, IdSet]:
        """The names of these ranks' machines. A rank that cannot be asked is left out.

        The name is empty for a broker that is too old to tell it.
        """
        names = []
        async for answers in self._gather("hostname", ranks):
            names += [(one.hostname, held) for one, held in answers if not one.error]
        return rankmap.group(names)

    def _forget(self, ranks: IdSet) -> None:
        self._covered -= ranks
        self._asked -= ranks
        self._sharing = {key: waiting - ranks for key, waiting in self._sharing.items()}
        self._by_input = {k: f for k, f in self._by_input.items() if f.holder not in ranks}
        self.found = rankmap.group((facts, held - ranks) for facts, held in self.found.items())
        self.failures = rankmap.group((why, held - ranks) for why, held in self.failures.items())

    async def _gather(self, step: Step, ranks: IdSet) -> AsyncIterator[list[tuple[Probed, IdSet]]]:
        """Every rank gets exactly one answer, if only an error."""
        request, patience_s = Gather(step, ranks), self._timeout_s + _SLACK_S
        problem = "the rank gave no answer"
        try:
            async with self._context.client.call_stream(request, rank=0) as responses:
                while True:
                    async with asyncio.timeout(patience_s):
                        if not (response := await anext(responses, None)):
                            break
                    answers = [(one, held & ranks) for one, held in response.answers]
                    ranks -= IdSet.union_of(answered for _, answered in answers)
                    yield answers
        except TimeoutError:
            problem += f" within {format_duration(patience_s)}"
        except OSError as error:
            problem = describe(error)
        yield [(Probed(error=problem), ranks)]

    async def _ask_inputs(self, ranks: IdSet) -> None:
        async for answers in self._gather("input", ranks):
            found, failed, chosen = [], [], {}
            for value, answered in answers:
                if not (answered := answered & self._asked):
                    continue
                if value.error:
                    failed.append((value.error, answered))
                elif (key := value.input) in self._by_input:
                    found.append((self._by_input[key], answered))
                else:
                    if key not in self._sharing:
                        chosen[answered.first] = key
                    self._sharing[key] = self._sharing.get(key, EMPTY) | answered
            if chosen:
                self._context.spawn(self._ask_probes(chosen))
            self._record(found, failed)

    async def _ask_probes(self, inputs: dict[int, str]) -> None:
        async for answers in self._gather("probe", IdSet(inputs)):
            found, failed = [], []
            for value, holders in answers:
                keys = [inputs[holder] for holder in holders]
                ranks = IdSet.union_of(self._sharing.pop(key) for key in keys)
                if value.error:
                    failed.append((value.error, ranks))
                elif holders:
                    shape = decode_shape(value.shape or {})
                    can_see_gpus = bool(
                        shape.gpus if value.can_see_gpus is None else value.can_see_gpus
                    )
                    facts = Facts(shape, value.memory or 0, value.xml, holders.first, can_see_gpus)
                    self._by_input |= dict.fromkeys(keys, facts)
                    found.append((facts, ranks))
            self._record(found, failed)

    def _record(self, found: list[tuple[Facts, IdSet]], failed: list[tuple[str, IdSet]]) -> None:
        """An answer that comes twice, or after its rank was given up, changes nothing."""
        found = [(facts, ranks & self._asked) for facts, ranks in found]
        failed = [(why, ranks & self._asked) for why, ranks in failed]
        if not (answered := IdSet.union_of(ranks for _, ranks in [*found, *failed])):
            return
        self._asked -= answered
        self.found = rankmap.group([*self.found.items(), *found])
        older = ((why, ranks - answered) for why, ranks in self.failures.items())
        self.failures = rankmap.group([*older, *failed])
        self.version += 1
        if not self.failures:
            self._retry_s = _FIRST_RETRY_S
        elif not self._retry_due:
            self._retry_due = True
            self._context.spawn(self._retry())
        self._on_change()

    async def _retry(self) -> None:
        await asyncio.sleep(self._retry_s)
        self._retry_s, self._retry_due = min(2 * self._retry_s, _LAST_RETRY_S), False
        self._covered -= IdSet.union_of(self.failures.values()) - self._asked
        self.want(EMPTY)
