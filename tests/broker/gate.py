"""A module that keeps its broker from joining until the file $GATE exists."""

import asyncio
import os
from pathlib import Path

from fluxres.broker.module import Module
from tests.broker.sample import WITH_SAMPLE


class Gate(Module):
    async def start(self):
        gate = Path(os.environ["GATE"])
        gate.with_name(f"waiting-{self.rank}").touch()
        while not gate.exists():
            await asyncio.sleep(0.01)


def gated(folder, ranks):
    """The environment in which these ranks make waiting-RANK in `folder`, and wait for open."""
    table = f'[[modules]]\nname = "gate"\nclass = "tests.broker.gate:Gate"\nranks = "{ranks}"\n'
    (folder / "gate.toml").write_text(table)
    return WITH_SAMPLE | {"FLUXRES_RC_PATH": str(folder), "GATE": str(folder / "open")}
