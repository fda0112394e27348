"""Serves the output of jobs to commands: an attached run's spool, or a job's file."""

import asyncio
import contextlib
import errno
import os
import stat
from collections.abc import AsyncGenerator, Callable
from functools import partial

from fluxres.broker.changed import Changed
from fluxres.broker.module import Request, stream
from fluxres.messages.exec import Key, Output, Read
from fluxres.model.errors import InputError, brief, quote
from fluxres.modules.job_exec.kept_output import KeptOutput
from fluxres.modules.job_exec.owners import Owners
from fluxres.shell.spool import SEGMENT_BYTES, WINDOW_BYTES, segment_path, spool_name, spool_sizes
from fluxres.wire.jobio import OUTPUT_HEADER

AWAY_BYTES = 64 * 2**20  # How much is spooled for a client that is away, before the tasks wait.
KEEP_UNREAD_S = 600.0

_KEEP_READ_S = 90.0  # The end may not have arrived, and a client tries again for a minute.
_KEEP_SENT_BYTES = 8 * 2**20  # More than can be on the way to a client.
_AWAY_AFTER_S = 1.0
_RESPONSE_BYTES = 2**18
_FOLLOW_S = 0.1


class SpoolReader:
    """The broker's side of one `fluxres.shell.spool`."""

    def __init__(self, path: str, on_complete: Callable[[int], None], size: int = 0) -> None:
        """`on_complete` is given the final size."""
        self._path, self._on_complete, self.size = path, on_complete, size
        self._is_complete, self._changed = False, Changed()

    def grow(self, size: int) -> None:
        self.size = size
        self._changed.notify()

    def complete(self) -> None:
        self._is_complete = True
        self._changed.notify()
        self._on_complete(self.size)

    async def read(self, offset: int, follow: bool) -> AsyncGenerator[bytes, None]:
        if offset > self.size:
            raise InputError(f"the offset {offset} is beyond the {self.size} bytes of output")
        while offset < self.size or (follow and not self._is_complete):
            if offset == self.size:
                await self._changed.wait()
            elif records := self._records_at(offset):
                offset += len(records)
                yield records
            else:
                return  # The shell died in the middle of a record.

    def _records_at(self, offset: int) -> bytes:
        """As many whole records as fit in a response, or else one."""
        data, end = self._bytes_at(offset, _RESPONSE_BYTES), 0
        while end + OUTPUT_HEADER.size <= len(data):
            size = OUTPUT_HEADER.size + OUTPUT_HEADER.unpack_from(data, end)[2]
            if end + size > len(data):
                is_long = not end and offset + size <= self.size
                return self._bytes_at(offset, size) if is_long else data[:end]
            end += size
        return data[:end]

    def _bytes_at(self, offset: int, most: int) -> bytes:
        parts, end = [], min(offset + most, self.size)
        while offset < end:
            size = min(end - offset, SEGMENT_BYTES - offset % SEGMENT_BYTES)
            try:
                with open(segment_path(self._path, offset), "rb", 0) as segment:
                    parts.append(os.pread(segment.fileno(), size, offset % SEGMENT_BYTES))
            except FileNotFoundError:
                text = f"the output at offset {offset} is gone: another client has read it"
                raise OSError(errno.ERANGE, text) from None
            offset += size
        return b"".join(parts)


class PacedSpool:
    """The spool of an attached run. It paces the shell, and deletes what the client has had."""

    def __init__(
        self, path: str, allow: Callable[[int], None], on_expiry: Callable[[], None]
    ) -> None:
        self.reader = SpoolReader(path, self._on_complete)
        self._path, self._allow, self._on_expiry = path, allow, on_expiry
        self._sent = self._deleted = self._readers = 0
        self._allowed, self._is_complete = WINDOW_BYTES, False
        self._timer: asyncio.TimerHandle | None = None
        self._await_reader()

    def _on_complete(self, size: int) -> None:
        self._is_complete = True
        self._await_reader()

    def _await_reader(self) -> None:
        """Set the timer for what happens if nobody reads."""
        call_later = asyncio.get_running_loop().call_later
        if self._timer:
            self._timer.cancel()
        if self._readers:
            return
        if self._is_complete:
            keep_s = _KEEP_READ_S if 0 < self.reader.size == self._sent else KEEP_UNREAD_S
            self._timer = call_later(keep_s, self._expire)
        else:
            self._timer = call_later(_AWAY_AFTER_S, self._raise_limit, AWAY_BYTES)

    def _raise_limit(self, ahead_bytes: int) -> None:
        self._allowed = self._sent + ahead_bytes
        self._allow(self._allowed)

    def _expire(self) -> None:
        self._delete_before(self.reader.size + SEGMENT_BYTES)
        self._on_expiry()

    def _delete_before(self, offset: int) -> None:
        while self._deleted + SEGMENT_BYTES <= offset:
            with contextlib.suppress(OSError):
                os.unlink(segment_path(self._path, self._deleted))
            self._deleted += SEGMENT_BYTES

    async def read(self, offset: int, follow: bool) -> AsyncGenerator[bytes, None]:
        self._readers += 1
        self._await_reader()
        if offset > self._sent:  # An earlier broker has sent the rest, and the shell may wait.
            self._sent = min(offset, self.reader.size)
            self._raise_limit(WINDOW_BYTES)
        try:
            async for records in self.reader.read(offset, follow):
                offset += len(records)
                self._sent = max(self._sent, offset)
                self._delete_before(self._sent - _KEEP_SENT_BYTES)
                if not WINDOW_BYTES // 2 < self._allowed - self._sent <= WINDOW_BYTES:
                    self._raise_limit(WINDOW_BYTES)
                yield records
        finally:
            self._readers -= 1
            self._await_reader()


class Outputs:
    """The spools of this rank, which outlast their runs."""

    def __init__(
        self, folder: str, kept: KeptOutput, is_running: Callable[[Key], bool], owners: Owners
    ) -> None:
        self._owners = owners
        self._folder, self._kept, self._is_running = folder, kept, is_running
        self._spools: dict[Key, PacedSpool | SpoolReader] = {}  # Kept ones only while they grow.
        self._has_adopted = asyncio.Event()

    def path_of(self, key: Key, *, keep: bool = False) -> str:
        return self._kept.path_of(key) if keep else f"{self._folder}/{spool_name(key)}"

    def add(self, key: Key, allow: Callable[[int], None]) -> SpoolReader:
        forget = partial(self._spools.__delitem__, key)
        spool = self._spools[key] = PacedSpool(self.path_of(key), allow, forget)
        return spool.reader

    def add_kept(self, key: Key) -> SpoolReader:
        def on_complete(size: int) -> None:
            del self._spools[key]
            self._kept.add(key, size)

        spool = self._spools[key] = SpoolReader(self._kept.path_of(key), on_complete)
        return spool

    async def adopt(self) -> None:
        """Take up the spools of an earlier exec module, once its shells are adopted or gone."""
        sizes = spool_sizes(self._folder) if os.path.isdir(self._folder) else {}
        for key in sizes.keys() - self._spools.keys():
            spool = self.add(key, lambda _: None)
            spool.grow(sizes[key])
            spool.complete()
        await self._kept.load()
        self._has_adopted.set()

    @stream(Output, guests=True)
    async def output(self, query: Output, request: Request) -> AsyncGenerator[bytes, None]:
        key, follow = query.key, query.follow
        await self._owners.check(key, request)
        if key not in self._spools:
            await self._has_adopted.wait()
        if (spool := self._spools.get(key)) is None:
            if (size := self._kept.sizes.get(key)) is None:
                raise OSError(errno.ENOENT, f"this rank keeps no output of job {key[0]}")
            spool, follow = SpoolReader(self._kept.path_of(key), lambda _: None, size), False
        async with contextlib.aclosing(spool.read(query.offset, follow)) as responses:
            async for response in responses:
                yield response

    @stream(Read)
    async def read(self, request: Read) -> AsyncGenerator[bytes, None]:
        offset = request.offset
        while True:
            may_grow = request.follow is not None and self._is_running(request.follow)
            try:
                data = await asyncio.to_thread(_read_file, request.path, offset)
            except OSError as error:
                if not (error.errno == errno.ENOENT and request.follow):  # No byte has come yet.
                    text = f"cannot read {brief(request.path, 400)}: {error.strerror}"
                    raise OSError(error.errno, text) from None
                data = b""
            if data:
                offset += len(data)
                yield data
            elif may_grow:
                await asyncio.sleep(_FOLLOW_S)
            else:
                return


def _read_file(path: str, offset: int) -> bytes:
    """To read a FIFO or a device would take the bytes from its real reader."""
    if "\0" in path or not stat.S_ISREG(os.stat(path).st_mode):
        raise InputError(f"{quote(path)} is not a plain file, so it cannot be read back")
    with open(path, "rb", 0) as file:
        return os.pread(file.fileno(), _RESPONSE_BYTES, offset)
