"""One running command: its pipes, and a short queue of what it has to report."""

import asyncio
import errno
import os
from collections.abc import AsyncGenerator, Mapping

from fluxres.messages.rexec import STREAMS, Command, Io, Response
from fluxres.model.errors import InputError, quote
from fluxres.process.watched import Watched

BUFFER_BYTES = 2**20  # For stdin, by default. A line of output that is longer is sent in pieces.

_READ_BYTES = 2**16


class RunningCommand:
    """The command blocks in its writes while nobody reads `responses`."""

    def __init__(self, command: Command, rank: int) -> None:
        self.command, self.pid = command, 0
        self.status: int | None = None  # Set once it has exited and its output has ended.
        self._rank, self._stdin_bytes = rank, _stdin_bytes(command)
        self._queue: asyncio.Queue[Response | OSError | None] = asyncio.Queue(16)
        self._stdin, self._stdin_has_ended = bytearray(), False
        self._stdin_changed = asyncio.Event()

    def write(self, data: bytes, *, eof: bool) -> None:
        if len(self._stdin) + len(data) > self._stdin_bytes:
            raise OSError(errno.ENOBUFS, f"stdin holds {self._stdin_bytes} bytes: wait for credit")
        self._stdin += data
        self._stdin_has_ended |= eof
        self._stdin_changed.set()

    async def responses(self) -> AsyncGenerator[Response, None]:
        """Another reader may go on where one has stopped. Each gets the ending."""
        while self.status is None or not self._queue.empty():
            if isinstance(item := await self._queue.get(), OSError):
                raise item
            if item:
                yield item
        for stream in STREAMS:
            yield Response("output", self.pid, io=Io(stream, str(self._rank), eof=True))
        yield Response("finished", self.pid, status=self.status)

    async def run(self, env: Mapping[str, str]) -> None:
        """If this is cancelled, the command is killed with all its descendants."""
        try:
            async with Watched(self.command.cmdline, env, self.command.cwd) as child:
                self.pid = child.pid
                await self._queue.put(Response("started", self.pid))
                feeding = asyncio.create_task(self._feed(child))
                try:
                    await asyncio.gather(
                        self._forward("stdout", child.stdout.fileno()),
                        self._forward("stderr", child.stderr.fileno()),
                    )
                    status = await child.wait()
                finally:
                    feeding.cancel()
                    await asyncio.wait([feeding])
        except OSError as error:
            await self._queue.put(error)
        else:
            self.status = status
            await self._queue.put(None)  # Wakes the reader.

    async def _feed(self, child: Watched) -> None:
        fd, credit = child.stdin.fileno(), self._stdin_bytes
        while self._stdin or not self._stdin_has_ended:
            if credit:
                await self._queue.put(Response("add-credit", self.pid, channels={"stdin": credit}))
            await self._stdin_changed.wait()
            self._stdin_changed.clear()
            credit = await self._flush_stdin(fd)
        child.stdin.close()

    async def _flush_stdin(self, fd: int) -> int:
        """Returns the bytes freed. If the command has closed stdin, its input is dropped."""
        freed = 0
        while self._stdin:
            await _until_ready(fd, to_write=True)
            try:
                count = os.write(fd, self._stdin)
            except BrokenPipeError:
                count = len(self._stdin)
            del self._stdin[:count]
            freed += count
        return freed

    async def _forward(self, stream: str, fd: int) -> None:
        by_line = self.command.opts.get(f"{stream}_LINE_BUFFER", "true").lower() != "false"
        rest = b""
        while True:
            await _until_ready(fd, to_write=False)
            data = os.read(fd, _READ_BYTES)
            pieces, rest = [rest + data], b""
            if by_line and data and len(pieces[0]) < BUFFER_BYTES:
                *lines, rest = pieces[0].split(b"\n")
                pieces = [line + b"\n" for line in lines]
            for piece in filter(None, pieces):
                io = Io.of(stream, self._rank, piece)
                await self._queue.put(Response("output", self.pid, io=io))
            if not data:
                return


def _stdin_bytes(command: Command) -> int:
    text = command.opts.get("stdin_BUFSIZE", str(BUFFER_BYTES))
    if not (text.isdecimal() and len(text) < 9 and int(text) > 0):
        raise InputError(f"stdin_BUFSIZE is {quote(text)}: write 1 to 99999999 bytes")
    return int(text)


async def _until_ready(fd: int, *, to_write: bool) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    (loop.add_writer if to_write else loop.add_reader)(fd, ready.set)
    try:
        await ready.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(fd)
