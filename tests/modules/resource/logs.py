"""The resource module's eventlog on a real store, with no broker."""

import asyncio
import contextlib
import logging
import time

from fluxres.modules.resource.eventlog import DEFINITION
from fluxres.store.disk import FileDisk
from fluxres.store.eventlog import EventLog
from tests.modules.resource.pure import first_run


@contextlib.asynccontextmanager
async def running_log(path, given, pools=None, clock=time.time):
    log = EventLog(DEFINITION, FileDisk(str(path)), clock, logging.getLogger())
    await log.open()
    writer = asyncio.create_task(log.run())
    try:
        await log.submit(first_run(given, pools))
        yield log
    finally:
        await log.close()
        await writer
