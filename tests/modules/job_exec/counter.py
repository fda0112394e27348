"""A site's module that counts the exec messages which cross its broker's links."""

from pathlib import Path

from fluxres.broker.module import Module, rpc
from fluxres.broker.overlay.link import Link

HERE = Path(__file__).resolve().parent
WITH_COUNTER = {"PYTHONPATH": str(HERE.parents[2]), "FLUXRES_RC_PATH": str(HERE / "rc")}


class Counter(Module):
    async def start(self):
        self.messages = 0
        for name in ("send", "receive"):
            setattr(Link, name, self._counting(getattr(Link, name)))

    def _counting(self, method):
        def counted(link, packet):
            self.messages += repr(packet).count("'exec.")
            method(link, packet)

        return counted

    @rpc("take")
    def take(self, request):
        messages, self.messages = self.messages, 0
        return {"messages": messages}
