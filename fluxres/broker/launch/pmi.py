"""The PMI-1 wire protocol (RFC 13), by which mpiexec and srun let their processes meet."""

import errno
import os
import socket
from collections.abc import MutableMapping

from fluxres.model.errors import InputError, brief, quote

MAX_LINE_BYTES = 2**16

# Slurm takes one read of this many bytes for a whole request, though it offers values as long.
_MAX_REQUEST_BYTES = 1024
_MAX_PIECES = 2**14
_TIMEOUT_S = 600.0
_MEND = "start fluxres with mpiexec, or with srun --mpi=pmi2 or --mpi=pmix"


def parse_line(line: bytes) -> dict[str, str]:
    """KEY=VALUE words. A `msg` or `value` may have spaces, and then runs on to the next key."""
    if not line.endswith(b"\n"):
        raise OSError(errno.EPROTO, f"the launcher hung up, or sent an endless line: {_MEND}")
    fields: dict[str, list[str]] = {}
    words: list[str] = []
    for word in line.decode(errors="replace").split():
        key, equals, value = word.partition("=")
        if equals:
            words = fields[key] = [value]
        else:
            words.append(word)
    return {key: " ".join(words) for key, words in fields.items()}


def _line(command: str, **fields: object) -> bytes:
    words = [f"cmd={command}", *(f"{key}={value}" for key, value in fields.items())]
    return f"{' '.join(words)}\n".encode()


class Pmi:
    """Values are sent as hexadecimal, in as many keys as the launcher's limits ask for."""

    @classmethod
    def from_environment(cls, environment: MutableMapping[str, str]) -> "Pmi | None":
        """Takes PMI's variables out, so that no child takes the connection for its own."""
        if "PMI_FD" not in environment:
            return None
        texts = [environment.pop(name, "") for name in ("PMI_FD", "PMI_RANK", "PMI_SIZE")]
        try:
            fd, rank, size = map(int, texts)
            if 0 <= rank < size:
                return cls(socket.socket(fileno=fd), rank, size)
        except (ValueError, OverflowError, OSError):
            pass
        raise InputError(
            f"PMI_FD, PMI_RANK and PMI_SIZE are {', '.join(map(quote, texts))}, which no launcher "
            "gave to this process: unset them, or give --size"
        )

    def __init__(self, connection: socket.socket, rank: int, size: int) -> None:
        self.rank, self.size = rank, size
        self._socket, self._reader = connection, connection.makefile("rb")
        connection.settimeout(_TIMEOUT_S)

    def open(self) -> None:
        self._ask("init", "response_to_init", pmi_version=1, pmi_subversion=1)
        most = self._ask("get_maxes", "maxes").get("vallen_max", "")
        # RFC 13 counts a closing NUL in the limit.
        self._value_chars = (int(most) if most.isdecimal() and len(most) < 9 else 64) - 1
        self._kvs = self._ask("get_my_kvsname", "my_kvsname").get("kvsname", "")

    def put(self, key: str, value: str) -> None:
        text = value.encode().hex() + "."  # The dot marks the end.
        longest = _line("put", kvsname=self._kvs, key=f"{key}.{_MAX_PIECES}", value="")
        chars = min(self._value_chars, _MAX_REQUEST_BYTES - len(longest))
        if len(text) > chars * _MAX_PIECES:
            raise OSError(errno.EPROTO, f"the launcher's limits leave no room for {key}: {_MEND}")
        for part, start in enumerate(range(0, len(text), chars)):
            piece = text[start : start + chars]
            self._ask("put", "put_result", kvsname=self._kvs, key=f"{key}.{part}", value=piece)

    def get(self, key: str, rank: int = 0) -> str:
        """`rank` put the key, which PMI-1 need not know."""
        pieces = [""]
        while not pieces[-1].endswith(".") and len(pieces) <= _MAX_PIECES:
            reply = self._ask(
                "get", "get_result", kvsname=self._kvs, key=f"{key}.{len(pieces) - 1}"
            )
            pieces.append(reply.get("value") or "?.")
        try:
            text, _ = "".join(pieces).split(".")
            return bytes.fromhex(text).decode()
        except ValueError:
            raise OSError(
                errno.EPROTO, f"the launcher garbled the value of {key}: {_MEND}"
            ) from None

    def barrier(self) -> None:
        self._ask("barrier_in", "barrier_out")

    def close(self) -> None:
        self._ask("finalize", "finalize_ack")
        self._reader.close()
        self._socket.close()

    def _ask(self, command: str, answer: str, **fields: object) -> dict[str, str]:
        try:
            self._socket.sendall(_line(command, **fields), socket.MSG_NOSIGNAL)
            line = self._reader.readline(MAX_LINE_BYTES)
        except OSError as error:
            problem = error.strerror or "no answer, so some process of the launch has not started"
            raise OSError(errno.EPROTO, f"PMI {command}: {problem}") from None
        reply = parse_line(line)
        if reply.get("cmd") != answer or reply.get("rc", "0") != "0":
            said = brief(line.decode(errors="replace").strip())
            raise OSError(
                errno.EPROTO, f"the launcher answered PMI {command} with '{said}': {_MEND}"
            )
        return reply


def refuse_bare_srun() -> None:
    """Each task would start an instance of its own, which is never what was meant."""
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS", "1")
    if tasks != "1" and "FLUXRES_URI" not in os.environ:
        raise InputError(
            f"srun started {brief(tasks)} tasks with no PMI: add --mpi=pmi2 or --mpi=pmix, "
            "or give --size for a separate instance in each task"
        )
