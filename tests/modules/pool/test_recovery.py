from fluxres.model.eventlog import Event
from fluxres.modules.pool.book import Book
from fluxres.modules.pool.recovery import rebuild
from fluxres.store.database import Record
from fluxres.store.salvage import Salvage


def recovered(*records):
    result, book = rebuild(Salvage(None, list(records), 0, [])), Book()
    book.unpack(result.checkpoint.state)
    return book, result.checkpoint.seq, result.problems


def test_a_lease_whose_release_was_lost_gives_way():
    first, release, second = (
        Record(seq, Event(1.0, name, {"key": key, "items": {"a": ["0"]}}))
        for seq, name, key in [(1, "grant", "x"), (2, "release", "x"), (3, "grant", "y")]
    )
    whole, seq, problems = recovered(first, release, second)
    assert (list(whole.leases), seq, problems) == (["y"], 3, [])
    book, seq, problems = recovered(first, second)
    assert book.leases == whole.leases and book.held == {"a": {"0": "y"}}
    assert book.last_fence == 3 and problems == ["events 2 to 2 are lost"]
