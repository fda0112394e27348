import asyncio

from fluxres.broker.router import STREAM_WINDOW_BYTES
from fluxres.broker.spool import Spool


def closed_spool(items, size_bytes=0):
    spool = Spool()
    for item in items:
        spool.put(item, size_bytes)
    spool.close()
    return spool


async def read(spool, after):
    return [pair async for pair in spool.read(after)]


async def test_a_reader_comes_back_for_what_it_missed():
    spool = closed_spool("abc")
    assert await read(spool, 0) == [(1, "a"), (2, "b"), (3, "c")]
    assert await read(spool, 1) == [(2, "b"), (3, "c")]


async def test_a_reader_without_a_place_gets_what_was_never_read():
    spool = closed_spool("abc")
    await anext(spool.read(0))
    assert await read(spool, None) == [(2, "b"), (3, "c")]


async def test_a_place_from_another_spool_skips_nothing_unread():
    assert await read(closed_spool("a"), 50) == [(1, "a")]


async def test_a_reader_waits_for_items_until_the_spool_is_closed():
    spool = Spool()
    reading = asyncio.create_task(read(spool, 0))
    for item in "ab":
        await asyncio.sleep(0)
        spool.put(item)
    assert not reading.done()
    spool.close()
    assert await reading == [(1, "a"), (2, "b")]


async def test_it_is_full_until_it_is_read():
    spool = closed_spool("a", STREAM_WINDOW_BYTES)
    assert spool.is_full
    await read(spool, 0)
    assert not spool.is_full


async def test_only_the_latest_of_what_was_read_is_kept():
    spool = closed_spool(range(100), STREAM_WINDOW_BYTES)
    await read(spool, 0)
    assert await read(spool, 0) == [(97, 96), (98, 97), (99, 98), (100, 99)]


async def test_large_items_that_may_be_on_their_way_are_kept():
    spool = closed_spool("abc", 20 * STREAM_WINDOW_BYTES)
    await read(spool, 0)
    assert await read(spool, 2) == [(3, "c")]
