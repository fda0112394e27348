"""The writers of the logs, when the disk hangs or the writer dies."""

import asyncio
import errno
import threading

import pytest
from fluxres.modules.jobs.joblog import JobLog

from fluxres.broker.changed import Changed
from fluxres.model.idset import EMPTY
from fluxres.modules.resource.reslog import Reslog
from fluxres.modules.resource.values.restart import restart
from fluxres.modules.resource.values.roster import Roster
from fluxres.store.store import Store
from tests.errors import refused
from tests.model.graph.samples import cluster


class Running:
    """A resource log whose observer logs the names in `seen`."""

    async def start(self, path):
        self.store, self.seen, given = Store(str(path)), [], cluster("n0")
        first, _ = restart(
            await self.store.open(), Roster(given, given), EMPTY, 0, 1.0, lasting=False
        )
        self.log = Reslog(self.store, "epoch", first, lambda: self._observe)
        await self.log.begin()
        self.writer = asyncio.create_task(self.log.run())
        await self.command("first")

    def _observe(self, draft):
        while self.seen:
            draft.log(self.seen.pop(0).lower())

    def see(self, name):
        self.seen.append(name)
        self.log.look_again()

    def command(self, name):
        return self.log.submit(lambda draft: {"seq": draft.log(name)})

    async def stored(self):
        return [(record.seq, record.event.name) for record in await self.store.read(2, 2**20)]


@pytest.fixture
async def running(tmp_path):
    await (running := Running()).start(tmp_path / "log")
    yield running
    running.log.finish()
    await asyncio.wait([running.writer])
    await running.store.close()


async def test_a_death_is_published_while_the_disk_hangs_under_a_command(running, monkeypatch):
    monkeypatch.setattr(running.log, "_patience_s", 0.01)
    running.store._thread.submit((disk := threading.Event()).wait, 60)
    command = running.command("command")
    await asyncio.sleep(0)
    running.see("offline")
    await running.log.changed.wait()
    published = [(record.seq, record.event.name) for record in await running.log.read(2)]
    assert published == [(4, "offline")] and not command.done()
    disk.set()
    assert await command == {"seq": 5}
    assert await running.stored() == [(4, "offline"), (5, "command")]
    assert [await running.log.has(seq) for seq in (2, 3, 4)] == [True, False, True]


async def test_a_command_with_a_bug_fails_alone_and_leaves_nothing(running):
    broken = running.log.submit(lambda draft: draft.log("half") / 0)
    assert await running.command("next") == {"seq": 3}
    assert isinstance(broken.exception(), ZeroDivisionError)
    assert await running.stored() == [(3, "next")]


async def test_commands_fail_once_the_resource_writer_has_died(running):
    running.see(None)
    with refused(errno.EIO, "writer has stopped.*AttributeError"):
        await running.command("waiting")
    with refused(errno.EIO, "module reload resource"):
        running.command("later")
    assert running.log.failing and running.writer.exception()


async def test_submissions_fail_once_the_jobs_writer_has_died(tmp_path):
    log = JobLog(str(tmp_path / "jobs"), print, Changed())
    writer = asyncio.create_task(log.run())
    with refused(errno.EIO, "writer of .* has stopped"):
        await log.submit({}, {}, 1)
    with refused(errno.EIO, "module reload jobs"):
        log.submit({}, {}, 1)
    assert isinstance(writer.exception(), KeyError)
    await log.close()
