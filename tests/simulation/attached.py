"""A command that waits for a job, feeds it and reads its output, through any restart of a broker.

It reads as `fluxres run` does, from the job's first node, or else through rank 0.
"""

import asyncio
import contextlib
import errno
import math

from fluxres.client.reconnect import Retry
from fluxres.messages import exec as exec_messages
from fluxres.messages.jobs import Attach
from fluxres.wire import jobio
from fluxres.wire.typed import to_json
from tests.simulation.history import OUTPUT
from tests.simulation.local import Client


class Attached:
    def __init__(self, node, history, id_, name):
        self._node, self._history, self._id, self._name = node, history, id_, name
        self._world = node.world

    async def _insist(self, work):
        retry = Retry(give_up_s=math.inf, restart_s=math.inf, pause_s=0.5)
        while True:
            async with retry:
                try:
                    client = await Client(self._node).connect()
                except ConnectionRefusedError as error:
                    raise ConnectionResetError(errno.ECONNRESET, error.strerror) from None
                with contextlib.closing(client):
                    return await work(client)

    async def follow(self, *, through_rank_0):
        request = Attach(self._id, after=0, output=through_rank_0)
        outputs, readers = [bytearray()], {}

        async def listen(client):
            async for news in client.call_stream(request):
                request.after = news.number
                outputs[-1] += news.data or b""
                if news.requeued is not None:
                    outputs.append(bytearray())
                if news.tasks and news.tasks.key not in readers:
                    work = self._use_first_node(news.tasks, len(outputs))
                    readers[news.tasks.key] = self._world.outside.spawn(work)
                if news.finish:
                    return news.finish
            raise ConnectionResetError(errno.ECONNRESET, "the stream has ended")

        row = await self._insist(listen)
        await asyncio.gather(*readers.values())
        # While the disk fails, a restart may take an attempt's end back, and so upset the count.
        if request.output and not self._node.cluster.disk.has_failed:
            for attempt, data in enumerate(outputs, 1):
                self._history.on_output(self._name, attempt, data)
        self._history.on_end(to_json(row))

    async def _use_first_node(self, tasks, attempt):
        data, offset, sent = bytearray(), 0, bytearray()

        async def read(client):
            nonlocal offset
            request = exec_messages.Output(tasks.key, offset)
            async for payload in client.call_stream(request, rank=tasks.rank):
                offset += len(payload)
                data.extend(b"".join(part for *_, part in jobio.unpack_output(payload)))

        async def feed():
            for number in range(5):
                await asyncio.sleep(self._world.span(0.05, 3.0))
                payload = jobio.pack_input(tasks.key, len(sent), piece := b"%d\n" % number)
                await self._insist(lambda client, p=payload: client.send_input(p, tasks.rank))
                sent.extend(piece)

        reading = asyncio.ensure_future(self._insist(read))
        with contextlib.suppress(ProcessLookupError, BrokenPipeError):  # The job has ended.
            await feed()
        with contextlib.suppress(OSError):  # What it has read is judged next.
            await reading
        self._history.on_output(self._name, attempt, data)
        for task in self._history.tasks:
            if task.job == self._name and not b"0\n1\n2\n3\n4\n".startswith(task.input):
                self._world.fail(OUTPUT, f"{self._name} got the input {task.input}")
