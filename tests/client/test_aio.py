import asyncio
import errno
import itertools
import socket

import pytest

from fluxres.client import AsyncClient
from tests.broker.sample import WITH_SAMPLE, open_requests
from tests.errors import refused
from tests.instance import wait_for


@pytest.fixture
async def client(pair):
    async with AsyncClient(pair.uri) as client:
        yield client


async def test_it_must_be_connected_first_and_not_closed(pair):
    client = AsyncClient(pair.uri)
    with refused(errno.ENOTCONN, "async with"):
        await client.attribute("rank")
    await client.connect()
    waiting = asyncio.create_task(client.next_event())
    assert await client.attribute("rank") == "0"
    client.close()
    with refused(errno.EBADF, "closed"):
        await waiting
    with refused(errno.ENOENT, "cannot connect"):
        await AsyncClient("local:///no/such").connect()


async def test_thousands_of_requests_in_flight_each_get_their_own_answer(client):
    calls = (client.rpc("broker.ping", {"n": n}, rank=n % 2) for n in range(5000))
    answers = [(reply["n"], reply["rank"]) for reply in await asyncio.gather(*calls)]
    assert answers == [(n, n % 2) for n in range(5000)]


async def test_a_stream_is_iterated_to_its_end_or_its_error(client):
    stream = client.stream("sample.count", {"n": 2000, "pad": 200}, rank=1)
    assert [response["index"] async for response in stream] == list(range(2000))
    with refused(errno.EDOM, "out of numbers"):
        await client.stream("sample.count", {"n": 0, "then": "fail"}).next()


async def test_cancelling_a_task_cancels_its_request(pair, client):
    onlooker = pair.client()
    task = asyncio.create_task(client.rpc("sample.hang", rank=1))
    await asyncio.sleep(0)
    wait_for(lambda: open_requests(onlooker, 1) == 1)
    task.cancel()
    await asyncio.wait([task])
    wait_for(lambda: open_requests(onlooker, 1) == 0)


async def test_cancelling_a_stream_wakes_its_reader(client):
    async with client.stream("sample.count", {"n": 0, "then": "hang"}) as stream:
        reading = asyncio.create_task(stream.next())
        await client.attribute("rank")
    assert await reading is None


async def test_a_time_out_cancels_a_request_but_not_a_stream(pair, client):
    onlooker = pair.client()
    wait_for(lambda: open_requests(onlooker, 0) == 0)
    with refused(errno.ETIMEDOUT, "no response to sample.hang"):
        await client.rpc("sample.hang", timeout_s=0.01)
    async with client.stream("sample.count", {"n": 0, "then": "hang"}) as stream:
        with pytest.raises(TimeoutError):
            await stream.next(0.01)
        await client.attribute("rank")
        wait_for(lambda: open_requests(onlooker, 0) == 1)


async def test_an_unread_stream_slows_its_producer_and_blocks_no_request(pair, client):
    onlooker = pair.client()
    before = onlooker.rpc("sample.stats-get")["produced"]
    stream = client.stream("sample.count", {"n": 1000, "pad": 10_000})
    for _ in range(1000):
        await asyncio.sleep(0)
        produced = onlooker.rpc("sample.stats-get")["produced"] - before
    assert produced < 300
    assert await client.attribute("rank") == "0"
    assert len([response async for response in stream]) == 1000


async def test_events(client):
    await client.subscribe("test.")
    client.publish("other")
    client.publish("test.one", {"a": 1})
    assert (await client.next_event())[:2] == ("test.one", {"a": 1})


async def test_a_lost_connection_fails_every_waiter(instance):
    running = instance("--size", 2, env=WITH_SAMPLE)
    async with AsyncClient(running.uri_of(1)) as client:
        stream = client.stream("sample.count", {"n": 0, "then": "hang"})
        calls = [client.rpc("sample.hang"), stream.next(), client.next_event()]
        waiting = asyncio.gather(*calls, return_exceptions=True)
        await client.attribute("rank")
        running.kill(1)
        assert [error.errno for error in await waiting] == [errno.ECONNRESET] * 3


async def test_a_cancel_counts_at_every_step_of_connecting(tmp_path):
    """One that is lost leaves a module's task running, and so its broker never stops."""
    loop = asyncio.get_running_loop()
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX) as server:
        for steps in itertools.count():
            connecting = loop.create_task(AsyncClient(f"local://{tmp_path}/s").connect())
            await asyncio.sleep(0)
            with server.accept()[0] as peer:
                peer.send(b"\0")
                for _ in range(steps):
                    await asyncio.sleep(0)
                if not connecting.cancel():
                    connecting.result().close()
                    break
                with pytest.raises(asyncio.CancelledError):
                    await connecting
    assert steps
