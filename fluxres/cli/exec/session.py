"""One command on many ranks: its stdin, output, signals and exit statuses."""

import asyncio
import concurrent.futures
import contextlib
import errno
import os
import signal
import sys
import threading
from dataclasses import dataclass

from fluxres.cli.arguments import Args
from fluxres.cli.output import tell
from fluxres.client import AsyncClient, AsyncStream
from fluxres.messages import rexec as msg
from fluxres.model import rankmap
from fluxres.model.idset import IdSet
from fluxres.model.nodes import name_ranks
from fluxres.process.tree import shell_status

_CHUNK_BYTES = 2**16
_MAX_LINE_BYTES = 2**20
# As a shell's, and EX_NOHOST of sysexits.h.
_STATUS_OF = {errno.EPERM: 126, errno.EACCES: 126, errno.ENOENT: 127, errno.EHOSTUNREACH: 68}


@dataclass
class _Process:
    responses: AsyncStream[msg.Response]
    pid: int = 0
    credit: int = 0  # How many more bytes its stdin takes.


class Session:
    def __init__(self, ranks: IdSet, args: Args) -> None:
        self._ranks, self._args = ranks, args
        self._processes: dict[int, _Process] = {}  # Those that have not ended, by rank.
        self._changed = asyncio.Event()
        self._failures: list[tuple[str, IdSet]] = []
        self._status, self._was_signaled = 0, False
        self._signaling: list[asyncio.Task[None]] = []

    async def start_in_background(self, request: msg.Exec | msg.Attach) -> int:
        async def start(rank: int) -> None:
            try:
                print(f"{rank}: {(await self._client.call(request, rank=rank)).pid}")
            except OSError as error:
                self._note_error(rank, error)

        async with AsyncClient() as self._client:
            await asyncio.gather(*map(start, self._ranks))
        return self._conclude()

    async def run(self, request: msg.Exec | msg.Attach) -> int:
        async with AsyncClient() as self._client:
            for rank in self._ranks:
                self._processes[rank] = _Process(self._client.call_stream(request, rank=rank))
            if isinstance(request, msg.Exec):  # A signal only detaches from a background command.
                for number in (signal.SIGINT, signal.SIGTERM):
                    asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
                self._feeding = asyncio.create_task(self._feed())
            await asyncio.gather(*map(self._follow, self._ranks))
        return self._conclude()

    async def _follow(self, rank: int) -> None:
        process, output = self._processes[rank], _Output(f"{rank}: " * self._args.label_io)
        while response := await self._next_response(rank):
            process.pid = response.pid
            if response.io:
                output.write(response.io, by_line=len(self._ranks) > 1)
            elif response.channels:
                process.credit += response.channels["stdin"]
                self._changed.set()
            elif self._args.verbose:
                tell(f"rank {rank}: {response.type}, pid {response.pid}")
            if response.status:
                self._note_status(rank, response.status)
        del self._processes[rank]
        self._changed.set()

    async def _next_response(self, rank: int) -> msg.Response | None:
        try:
            return await self._processes[rank].responses.next()
        except OSError as error:
            self._note_error(rank, error)
            return None

    async def _feed(self) -> None:
        """Copy stdin to every rank, at the pace of the slowest."""
        while self._processes:
            if credit := min(process.credit for process in self._processes.values()):
                data = b"" if self._args.noinput else await _read_stdin(min(credit, _CHUNK_BYTES))
                await asyncio.gather(*(self._write(rank, data) for rank in self._processes))
                if not data:
                    return
            else:
                self._changed.clear()
                await self._changed.wait()

    async def _write(self, rank: int, data: bytes) -> None:
        if process := self._processes.get(rank):
            process.credit -= len(data)
            io = msg.Io.of("stdin", rank, data) if data else msg.Io("stdin", str(rank), eof=True)
            with contextlib.suppress(OSError):  # The rank's stream tells of its failure.
                await self._client.call(msg.Write(process.responses.matchtag, io), rank=rank)

    def _on_signal(self, number: int) -> None:
        """The first signal is passed on. The second hangs up, which kills the commands."""
        for rank, process in self._processes.items():
            if self._was_signaled or not process.pid:
                process.responses.cancel()
                self._failures.append(("given up, and killed", IdSet([rank])))
                self._status = 128 + number
            else:
                self._signaling.append(asyncio.create_task(self._kill(rank, process.pid, number)))
        self._was_signaled = True

    async def _kill(self, rank: int, pid: int, number: int) -> None:
        with contextlib.suppress(OSError):  # It may have ended meanwhile.
            await self._client.call(msg.Kill(pid, number), rank=rank)

    def _note_status(self, rank: int, wait_status: int) -> None:
        self._status = max(self._status, shell_status(wait_status))
        code = os.waitstatus_to_exitcode(wait_status)
        if not self._args.quiet:
            ending = f"exit {code}" if code > 0 else signal.strsignal(-code) or f"signal {-code}"
            self._failures.append((ending, IdSet([rank])))

    def _note_error(self, rank: int, error: OSError) -> None:
        self._status = max(self._status, _STATUS_OF.get(error.errno or 0, 1))
        text = "offline" if error.errno == errno.EHOSTUNREACH else error.strerror or str(error)
        self._failures.append((text, IdSet([rank])))

    def _conclude(self) -> int:
        for text, ranks in rankmap.group(self._failures).items():
            tell(f"{name_ranks(ranks)}: {text}")
        return self._status


class _Output:
    """One rank's stdout and stderr. The lines of several ranks never run into each other."""

    def __init__(self, label: str) -> None:
        self._label, self._rest = label.encode(), dict[str, bytes]()

    def write(self, io: msg.Io, *, by_line: bool) -> None:
        data = self._rest.pop(io.stream, b"") + io.to_bytes()
        if (by_line or self._label) and not io.eof and len(data) < _MAX_LINE_BYTES:
            end = data.rfind(b"\n") + 1
            data, self._rest[io.stream] = data[:end], data[end:]
        if self._label and data:
            data = b"".join(
                self._label + line + b"\n" for line in data.removesuffix(b"\n").split(b"\n")
            )
        file = sys.stderr if io.stream == "stderr" else sys.stdout
        file.buffer.write(data)
        file.buffer.flush()


async def _read_stdin(size: int) -> bytes:
    """A thread reads, since stdin may be a plain file, and is shared with other processes."""
    result: concurrent.futures.Future[bytes] = concurrent.futures.Future()

    def read() -> None:
        try:
            result.set_result(os.read(0, size))
        except OSError:
            result.set_result(b"")

    result.set_running_or_notify_cancel()
    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(result)
