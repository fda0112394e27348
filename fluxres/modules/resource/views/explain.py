"""`resource.explain`: where each fact about some ranks came from, and why they are up or not."""

from collections.abc import Iterable, Sequence

from fluxres.messages.resource import Claim, Explanation, Explanations
from fluxres.model import rankmap
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.sources import FIELDS, Source
from fluxres.modules.resource.state import State

MAX_GROUPS = 256


def explain(state: State, sources: Sequence[Source], ranks: IdSet) -> Explanations:
    """`sources` are in order of precedence. Ranks with the same story are told together."""
    sources = [source._replace(resources=source.resources.select(ranks)) for source in sources]
    distinctions = [*state.why.values(), *state.drains.groups.values(), *state.failures.values()]
    distinctions += [window.ranks for window in state.windows.all]
    for resources in [state.resources.select(ranks), *(source.resources for source in sources)]:
        distinctions += resources.properties.values()
        distinctions += [held for values in FIELDS.values() for held in values(resources).values()]
    return Explanations([_story(state, sources, group) for group in _split(ranks, distinctions)])


def _split(ranks: IdSet, distinctions: Iterable[IdSet]) -> list[IdSet]:
    groups = [ranks]
    for other in distinctions:
        if not other.isdisjoint(ranks):
            groups = [part for group in groups for part in (group & other, group - other) if part]
        if len(groups) > MAX_GROUPS:
            raise InputError(f"these targets differ in over {MAX_GROUPS} ways: name fewer of them")
    return sorted(groups, key=lambda group: group.first)


def _story(state: State, sources: Sequence[Source], ranks: IdSet) -> Explanation:
    rank, one = ranks.first, ranks.head(1)
    tellers = [(source, source.resources.select(one)) for source in sources]
    facts = {}
    for field, values in FIELDS.items():
        used = rankmap.lookup(values(state.resources.select(one)), rank)
        said = [
            Claim(value, source.kind, source.origin, used=False)
            for source, resources in tellers
            if (value := rankmap.lookup(values(resources), rank))
        ]
        if winner := next((claim for claim in said if claim.value == used), None):
            winner.used = True
        facts[field] = said
    facts["properties"] = [
        Claim(name, source.kind, source.origin, used=True)
        for source, resources in tellers
        for name in sorted(resources.properties)
    ]
    why = [cause for cause, held in state.why.items() if rank in held]
    drains = [drain for drain, _ in rankmap.restrict(state.drains.groups, one)]
    return Explanation(
        ranks,
        state.nodes.hosts_of(ranks),
        not why,
        why,
        [drain.to_json() for drain in sorted(drains, key=lambda drain: drain.timestamp)],
        facts,
        rankmap.lookup(state.failures, rank) or "",
        [state.describe(window) for window in state.windows.all if rank in window.ranks],
    )
