"""A site's own module, with a method for each way in which a service can behave."""

import asyncio
import errno
from pathlib import Path

from fluxres.broker.module import Module, rpc, stream

HERE = Path(__file__).resolve().parent
WITH_SAMPLE = {"PYTHONPATH": str(HERE.parent.parent), "FLUXRES_RC_PATH": str(HERE / "rc")}


class Sample(Module):
    async def start(self):
        self.produced = 0

    @rpc("stats-get")
    def stats(self, request):
        return {"produced": self.produced}

    @rpc("hang")
    async def hang(self, request):
        await asyncio.Future()

    @rpc("crash")
    def crash(self, request):
        return {}["missing"]

    @stream("count")
    async def count(self, request):
        """Counts up to `n`, and `then` ends, hangs or fails."""
        for index in range(request.get("n", int)):
            self.produced += 1
            yield {"index": index, "pad": "p" * request.get("pad", int, 0)}
        if (then := request.get("then", str, "end")) == "hang":
            await asyncio.Future()
        if then == "fail":
            raise OSError(errno.EDOM, "out of numbers")


class Broken(Module):
    async def start(self):
        raise RuntimeError("no licence")


def open_requests(client, rank, module="sample"):
    modules = client.rpc("module.list", rank=rank)["mods"]
    return next(entry["requests"] for entry in modules if entry["name"] == module)
