"""Has the root service run one of the programs that root's own files name."""

import asyncio
import contextlib
from collections.abc import Mapping

from fluxres.imp import protocol
from fluxres.process.run import Outcome

_MAX_ANSWER_BYTES = 2**20


async def run_as_root(
    socket_path: str, name: str, *, env: Mapping[str, str], timeout_s: float | None
) -> Outcome:
    """As `run_command`, with merged output. Raises OSError if the service is absent or refuses."""
    try:
        reader, writer = await asyncio.open_unix_connection(socket_path, limit=_MAX_ANSWER_BYTES)
    except OSError as error:
        raise protocol.unreachable(socket_path, error) from None
    with contextlib.closing(writer.transport):
        protocol.decode_answer(await reader.readline())
        writer.write(protocol.encode({"run": name, "env": dict(env), "timeout_s": timeout_s}))
        answer = protocol.decode_answer(await reader.readline())
    return Outcome(answer["status"], answer["output"].encode())
