"""Has the root service run one of the programs that root's own files name."""

import asyncio
import contextlib
from collections.abc import Mapping

from fluxres.imp import protocol
from fluxres.process.run import Outcome

_MAX_ANSWER_BYTES = 2**20


async def run_as_root(
    socket_path: str,
    name: str,
    *,
    env: Mapping[str, str],
    timeout_s: float | None,
    grace_s: float = 0.0,
    stop: asyncio.Event | None = None,
    exit_on_first_error: bool = False,
) -> Outcome:
    """As `run_command`, with merged output. Raises OSError if the service is absent or refuses."""
    try:
        reader, writer = await asyncio.open_unix_connection(socket_path, limit=_MAX_ANSWER_BYTES)
    except OSError as error:
        raise protocol.unreachable(socket_path, error) from None
    with contextlib.closing(writer.transport):
        protocol.decode_answer(await reader.readline())
        request = {"run": name, "env": dict(env), "timeout_s": timeout_s, "grace_s": grace_s}
        writer.write(protocol.encode(request | {"exit_on_first_error": exit_on_first_error}))
        stopping = asyncio.create_task(_hang_up_when_set(stop or asyncio.Event(), writer))
        try:
            answer = protocol.decode_answer(await reader.readline())
        finally:
            stopping.cancel()
    outlasted_grace = answer["outlasted_grace"]
    return Outcome(answer["status"], answer["output"].encode(), outlasted_grace=outlasted_grace)


async def _hang_up_when_set(stop: asyncio.Event, writer: asyncio.StreamWriter) -> None:
    """Only one way, so that the answer still comes."""
    await stop.wait()
    with contextlib.suppress(OSError):
        writer.write_eof()
