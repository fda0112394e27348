import asyncio
import threading

import pytest

from fluxres.store.disk import FileDisk


async def test_a_call_that_is_canceled_or_fails_does_not_stop_the_next(tmp_path):
    disk, release, done = FileDisk(str(tmp_path / "store")), threading.Event(), []
    calls = [lambda _: release.wait(60), lambda _: done.append(1), lambda _: 1 / 0, lambda _: "ok"]
    under_way, waiting, failing, last = (asyncio.create_task(disk.read(call)) for call in calls)
    await asyncio.sleep(0)  # All four are handed to the thread.
    under_way.cancel()
    waiting.cancel()
    release.set()
    with pytest.raises(ZeroDivisionError):
        await failing
    assert (await last, done) == ("ok", [])
    await disk.close()
