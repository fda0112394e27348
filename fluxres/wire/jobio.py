"""The raw payloads that carry a job's output and input. JSON and base64 would halve their speed.

Commands and the job shell import this, so it needs only the standard library.
"""

import struct
from collections.abc import Iterator

STDOUT, STDERR = 1, 2
MAX_INPUT_BYTES = 2**20  # In one request.

OUTPUT_HEADER = struct.Struct("!BII")  # The stream, the task, and the size of the data behind it.
_INPUT_HEADER = struct.Struct("!QdQQ")  # The run's key, the offset of the data, and a number.


def pack_output(stream: int, task: int, data: bytes) -> bytes:
    return OUTPUT_HEADER.pack(stream, task, len(data)) + data


def unpack_output(payload: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The stream, task and data of each record in a response of `exec.output`."""
    start = 0
    while start < len(payload):
        stream, task, size = OUTPUT_HEADER.unpack_from(payload, start)
        start += OUTPUT_HEADER.size + size
        yield stream, task, payload[start - size : start]


def pack_input(key: tuple[int, float], offset: int, data: bytes, number: int = 0) -> bytes:
    """A request of `exec.input`. `offset` counts the bytes before. Empty data ends the input.

    A `number` marks the end of the data, for a sender that may have to ask where it was.
    """
    return _INPUT_HEADER.pack(*key, offset, number) + data


def unpack_input(payload: bytes) -> tuple[tuple[int, float], int, bytes, int]:
    """Raises struct.error if the payload is too short."""
    job_id, starttime, offset, number = _INPUT_HEADER.unpack_from(payload)
    return (job_id, starttime), offset, payload[_INPUT_HEADER.size :], number
