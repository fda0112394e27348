"""Rebuilds the pools' store from what could be read of it. No I/O."""

from fluxres.model.errors import brief
from fluxres.modules.pool.book import Book
from fluxres.store.database import Checkpoint
from fluxres.store.salvage import Salvage, gaps

_FAULTS = (LookupError, TypeError, ValueError, AttributeError)
_SKIPPED_FENCES = 10**9  # Far more than the lost events can have used.


def rebuild(found: Salvage) -> Salvage:
    """After any loss, a lease may be one whose release was lost, and gives way to a later one."""
    problems, book, covered = list(found.problems), Book(), 0
    try:
        if found.checkpoint:
            book.unpack(found.checkpoint.state)
            covered = found.checkpoint.seq
    except _FAULTS as error:
        problems.append(f"the checkpoint: {brief(repr(error))}")
        book = Book()
    records = [record for record in found.records if record.seq > covered]
    problems += [f"events {first} to {r.seq - 1} are lost" for first, r in gaps(records, covered)]
    for record in records:
        try:
            book.apply(record)
        except _FAULTS as error:
            problems.append(f"event {record.seq}: {brief(repr(error))}")
    book.leases = {
        key: lease
        for key, lease in book.leases.items()
        if all(book.held[p].get(i) == key for p, items in lease["items"].items() for i in items)
    }
    last = max(records[-1].seq if records else 0, found.checkpoint.seq if found.checkpoint else 0)
    last += _SKIPPED_FENCES if problems else 0
    return Salvage(Checkpoint(last, book.pack()), [], found.reserved, problems)
