"""Rebuilds the pools' store from what could be read of it. No I/O."""

from fluxres.modules.pool.book import Book
from fluxres.store.database import Checkpoint
from fluxres.store.salvage import Salvage, replay


def rebuild(found: Salvage) -> Salvage:
    """After any loss, a lease may be one whose release was lost, and gives way to a later one."""
    book, last, problems = replay(found, Book)
    book.leases = {
        key: lease
        for key, lease in book.leases.items()
        if all(book.held[p].get(i) == key for p, items in lease["items"].items() for i in items)
    }
    return Salvage(Checkpoint(last, book.pack()), [], found.reserved, problems)
