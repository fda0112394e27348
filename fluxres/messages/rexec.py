"""Commands that the instance's owner runs on a rank, outside any job (RFC 42)."""

import base64
import contextlib
from typing import Literal, Self

from fluxres.model.errors import InputError
from fluxres.wire.typed import Rpc, Strict, Struct

# The bits of `flags`.
STDOUT, STDERR, WRITE_CREDIT, WAITABLE = 1, 2, 8, 16
STREAMS = {"stdout": STDOUT, "stderr": STDERR}


class Command(Struct, omit_defaults=True):
    cmdline: list[str]
    env: dict[str, str]
    opts: dict[str, str]
    channels: list[str]
    msgchan: list[dict[str, str]] | None = None
    cwd: str | None = None
    label: str | None = None


class Io(Strict):
    """A piece of a stream, or its end."""

    stream: str
    rank: str
    data: str | None = None
    encoding: Literal["UTF-8", "base64"] = "UTF-8"
    eof: bool = False

    @classmethod
    def of(cls, stream: str, rank: int, data: bytes) -> Self:
        if b"\0" not in data:  # Flux's JSON library refuses a NUL in a string.
            with contextlib.suppress(UnicodeDecodeError):
                return cls(stream, str(rank), data.decode())
        return cls(stream, str(rank), base64.b64encode(data).decode(), "base64")

    def to_bytes(self) -> bytes:
        try:
            data = (self.data or "").encode()
            return base64.b64decode(data) if self.encoding == "base64" else data
        except ValueError:
            raise InputError(f"the data for {self.stream} is not {self.encoding}") from None


class Response(Struct, omit_defaults=True):
    type: Literal["started", "attached", "add-credit", "output", "finished"]
    pid: int
    cmd: Command | None = None
    channels: dict[str, int] | None = None  # How many more bytes stdin may be sent.
    io: Io | None = None
    status: int | None = None  # A wait status.


class Exec(Rpc[Response]):
    """Run a command. With a stream it ends when its caller leaves; otherwise it runs on."""

    topic = "rexec.exec"
    cmd: Command
    flags: int
    local_flags: int = 0


class Write(Rpc[None]):
    """Send stdin to the command that this client's request with `matchtag` started."""

    topic = "rexec.write"
    matchtag: int
    io: Io


class Kill(Rpc[None]):
    """Send a signal to a command's process group."""

    topic = "rexec.kill"
    pid: int
    signum: int
    label: str | None = None


class Attach(Rpc[Response]):
    """Stream the output and the end of a command that runs in the background."""

    topic = "rexec.attach"
    pid: int
    flags: int
    label: str | None = None


class Ending(Struct):
    status: int


class Wait(Rpc[Ending]):
    """Answers when a background command that was started as waitable has ended."""

    topic = "rexec.wait"
    pid: int
    label: str | None = None


class Process(Struct):
    pid: int
    cmd: str
    label: str
    state: Literal["R", "Z"]  # Z once it has ended, and awaits `rexec.wait`.


class Processes(Struct):
    rank: int
    procs: list[Process]


class List(Rpc[Processes]):
    """The commands on a rank, for `flux sproc ps`."""

    topic = "rexec.list"
