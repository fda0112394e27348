"""A module with a stand-in. It starts once the file $GATE exists, and fails if that has text."""

import asyncio
import os
from pathlib import Path

from fluxres.broker.standin import StandIn
from tests.broker.sample import Sample


class Sleepy(Sample):
    async def start(self):
        await super().start()
        gate = Path(os.environ["GATE"])
        while not gate.exists():
            await asyncio.sleep(0.01)
        if fault := gate.read_text():
            raise RuntimeError(fault)


class SleepyStandIn(StandIn):
    target = "tests.broker.sleepy:Sleepy"
    services = ("sleepy",)
