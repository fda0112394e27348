"""`resource.import`: drains and undrains from another eventlog, with their own times."""

from collections.abc import Awaitable
from functools import partial

from fluxres.broker.module import Request, rpc
from fluxres.messages.resource import Import, Imported
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.modules.resource import eventlog, events
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.state.drains import IMPORTED_ID
from fluxres.modules.resource.state.imported import event_of


class ImportRequests:
    def __init__(self, log: Log) -> None:
        self._log = log

    @rpc(Import)
    def import_(self, request: Import, sender: Request) -> Awaitable[Imported] | Imported:
        command = partial(_take_over, request, sender.userid)
        return eventlog.submit(self._log, command, dry_run=request.dry_run)


def _take_over(request: Import, userid: int, draft: Draft) -> Imported:
    """The other log's drains stand beside those made here, and its undrains lift only its own."""
    before = draft.state
    if request.nodelist != str(before.nodes.hosts):
        raise InputError("the instance's hosts have changed meanwhile: import again")
    past = [event for event in request.events if event.ranks]
    texts = [str(event.ranks) for event in past]  # As a key, text is much quicker than an idset.
    sets = {text: event.ranks for text, event in zip(texts, past, strict=True)}
    if not (touched := IdSet.union_of(sets.values())) <= before.nodes.ranks:
        place = next(i for i, one in enumerate(request.events) if one.ranks - before.nodes.ranks)
        raise InputError(f"events[{place}] is not a drain or undrain of this instance's ranks")
    nodelists = {text: before.nodelist(ranks) for text, ranks in sets.items()}
    for text, one in zip(texts, past, strict=True):
        draft.post(event_of(one, nodelists[text], userid), timestamp=one.timestamp)
    absent = tuple(request.absent)
    ending = events.Import(len(past), userid, absent, IMPORTED_ID if absent else 0)
    if past or draft.state.drains.after_import(ending) != draft.state.drains:
        eventlog.post(draft, ending)
    own = IdSet.union_of(r for one, r in before.drains.groups.items() if one.id != IMPORTED_ID)
    was, now = before.drains.ranks, draft.state.drains.ranks
    return Imported(draft.state.seq, len(past), now - was, was - now, touched & own)
