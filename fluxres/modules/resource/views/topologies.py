"""`resource.discover` in the format `xml`. Topologies are fetched on request, and never stored."""

from collections.abc import AsyncGenerator, AsyncIterator

from fluxres.broker.moduleclient import ModuleClient
from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource import bulk
from fluxres.modules.resource.availability import Availability
from fluxres.modules.resource.eventlog import Log
from fluxres.modules.resource.prober import Facts, Prober
from fluxres.modules.resource.views import formats
from fluxres.modules.resource.views.discover import Query, Responder

_PER_FETCH = 64


async def follow(
    log: Log, availability: Availability, client: ModuleClient, query: Query
) -> AsyncGenerator[bulk.Response, None]:
    out, prober = Responder(query, log.epoch, None), availability.prober
    sent: dict[str, IdSet] = {}  # By digest.
    prober.want(query.ranks)
    while not out.is_over:
        state = log.state
        found = dict(rankmap.restrict(prober.found, query.ranks & state.ranks))
        answered = IdSet.union_of([*found.values(), *prober.failures.values()])
        settled = (
            state.complete
            and ((state.online - state.torpid) & state.ranks & query.ranks) <= answered
        )
        due = rankmap.group((f, ranks - sent.get(f.xml, EMPTY)) for f, ranks in found.items())
        may_send = query.eager or out.complete or settled
        removed = IdSet.union_of(sent.values()) - state.ranks
        if not may_send or not (
            due or removed or not out.started or (settled and not out.complete)
        ):
            await availability.changed.wait()
            continue
        missing = state.ranks - IdSet.union_of([*sent.values(), *due.values()])
        texts: dict[IdSet, str] = {}
        fetched = []
        async for digest, ranks, text in _fetch(prober, client, due):
            if text is None:
                missing, settled = missing | ranks, False
                continue
            if texts and sum(map(len, [text, *texts.values()])) > formats.PIECE_BYTES:
                yield out.piece(_piece(texts), missing)
                texts = {}
            texts[ranks] = text
            fetched.append((digest, ranks))
        replaced = IdSet.union_of([removed, *(ranks for _, ranks in fetched)])
        sent = rankmap.group([*((d, ranks - replaced) for d, ranks in sent.items()), *fetched])
        if texts or removed or settled or query.eager:
            yield out.last(_piece(texts), missing, state, settled, removed)


async def _fetch(
    prober: Prober, client: ModuleClient, due: dict[Facts, IdSet]
) -> AsyncIterator[tuple[str, IdSet, str | None]]:
    """Each distinct topology once: its digest, its ranks, and its text if that could be had."""
    ranks_of = rankmap.group((facts.xml, ranks) for facts, ranks in due.items())
    source, digests = {facts.xml: facts for facts in due}, list(ranks_of)
    for start in range(0, len(digests), _PER_FETCH):
        holders = {digest: source[digest].holder for digest in digests[start : start + _PER_FETCH]}
        for digest, blob in (await bulk.fetch(client, 0, holders)).items():
            if isinstance(blob, str):
                prober.lost_xml(source[digest], blob)
            else:
                prober.got_xml(source[digest])
            yield digest, ranks_of[digest], None if isinstance(blob, str) else blob.decode()


def _piece(texts: dict[IdSet, str]) -> formats.Piece:
    return IdSet.union_of(texts), formats.encode({str(ranks): xml for ranks, xml in texts.items()})
