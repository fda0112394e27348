"""The serving side of an asyncio client: the requests for a service that it has added."""

from collections.abc import Iterable

from fluxres.client.aio import AsyncClient
from fluxres.wire.message import Message


async def next_requests(client: AsyncClient) -> list[Message]:
    """Wait for a request, and return all that have arrived."""
    connection = client._connection
    session = connection.session
    await connection.wait(session.requests, None)
    return [session.take(session.requests) for _ in range(len(session.requests.messages))]


def respond(client: AsyncClient, responses: Iterable[Message]) -> None:
    connection = client._connection
    connection.transport.write(b"".join(map(connection.session.frame, responses)))
