"""A neighbour that sends damaged packets harms nobody but itself."""

import itertools
from random import Random

import msgpack
import pytest
import zmq

from fluxres.broker.overlay.admission import Hello
from fluxres.broker.overlay.curve import secure_client
from fluxres.broker.overlay.link import Kind
from fluxres.config.keys import read_keys
from fluxres.wire.message import EVENT, REQUEST, RESPONSE, ROLE_OWNER, STREAMING, Message
from tests.cluster.system import System, await_up, timing
from tests.fuzz.mutation import ROUNDS, SEED
from tests.instance import PATIENCE_S
from tests.modules.job_manager.work import ended, submit
from tests.modules.resource.queries import await_status, order, status

JUNK = [None, True, -1, 0, 1, 2, 4, 2**32, 2**64 - 1, 1.5, float("inf"), "", "x", "0-2", "0-999999"]
JUNK += ["\0", "x" * 70_000, b"", b"\xff", b"{}\0", (), ("",), (1, 2), ((),), {}, {"a": None}]


def message(type_, topic, flags=0, rank=0, id_="peer.1"):
    fields = Message(type_, topic, b"{}\0", flags, rank, 1, ("peer", id_, "2"), 0, ROLE_OWNER)
    return Kind.MESSAGE, *fields


TRAFFIC = [
    message(REQUEST, "broker.ping"),
    message(REQUEST, "broker.ping", rank=1),
    message(REQUEST, "resource.monitor", STREAMING),
    message(REQUEST, "broker.dmesg", STREAMING, 1),
    message(RESPONSE, "broker.ping"),
    message(EVENT, "news"),
    (Kind.RESPONSES, message(RESPONSE, "broker.ping")[1:], message(RESPONSE, "broker.dmesg")[1:]),
    (Kind.SIGNAL, "peer.1", 3, 100),
    (Kind.SIGNAL, "peer.1", 2, 0),
    (Kind.HEARTBEAT,),
]
FROM_A_CHILD = [
    *TRAFFIC,
    (Kind.REPORT, "2", "", {"silent": "3"}),
    (Kind.APPLY, {"host": "n0", "rank": 0}, *Hello.ours("n0", "")),
    (Kind.HELLO, *Hello.ours("n1", "p")),
]
FROM_A_PARENT = [*TRAFFIC, (Kind.WELCOME, ((0, "ipc://absent", ""),), None), (Kind.HOSTS, "n[0-2]")]


def damaged(random, samples):
    """The first field stays, since a neighbour may rightly end the link, or the instance."""
    packet = list(random.choice(samples))
    for _ in range(random.choice([0, 1, 1, 1, 2])):
        place = random.randint(1, len(packet))
        packet[place : place + random.choice([0, 1, 1, 1])] = random.sample(
            JUNK, random.choice([0, 1, 1, 1])
        )
    frame = msgpack.packb(packet)
    if random.random() < 0.05:
        return random.choice(
            [frame[: random.randrange(len(frame))], msgpack.packb(random.choice(JUNK))]
        )
    return frame


@pytest.fixture
def context():
    yield (context := zmq.Context())
    context.destroy(0)


def bombard(socket, samples, rank, address=()):
    """Each burst ends with a ping of `rank`, whose answer shows that the burst was read."""
    random, numbers = Random(SEED), itertools.count()
    for _ in range(30 * ROUNDS):
        for _ in range(100):
            socket.send_multipart([*address, damaged(random, samples)])
        id_ = f"sync.{next(numbers)}"
        ping = message(REQUEST, "broker.ping", rank=rank, id_=id_)
        socket.send_multipart([*address, msgpack.packb(ping)])
        while id_.encode() not in socket.recv_multipart()[-1]:
            pass


def test_packets_from_a_child(context):
    with System(3, timing(6, 100)) as site:
        site.start(0, 1)
        await_up(admin := site.client(), "0-1")
        (listener := site.client(1)).subscribe("")
        keys, child = read_keys(str(site.folder / "curve.cert")), context.socket(zmq.DEALER)
        child.routing_id, child.rcvtimeo = b"2.1", int(PATIENCE_S * 1000)
        secure_client(child, keys, keys.public)
        child.connect(site.endpoints[0])
        child.send(msgpack.packb((Kind.HELLO, *Hello.ours("n2", "p"))))
        assert msgpack.unpackb(child.recv())[0] == Kind.WELCOME
        bombard(child, FROM_A_CHILD, 0)
        child.send(msgpack.packb((Kind.REPORT, "0-999999", "0-1", {"silent": "0-1"})))
        child.send(msgpack.packb((Kind.GOODBYE, "stopped")))
        await_status(admin, online="0-1", up="0-1")
        site.start(2)
        await_up(listener, "0-2")
        assert ended(admin, submit(admin, slots=3, nodes=3)) == ("completed", "")
        assert order(listener, "drain", "2") <= status(admin)["seq"]
        assert [site.brokers[rank].stderr for rank in (0, 1)] == ["", ""]


def test_packets_from_a_parent(context):
    with System(3) as site:
        keys, parent = read_keys(str(site.folder / "curve.cert")), context.socket(zmq.ROUTER)
        parent.curve_server, parent.curve_secretkey = True, keys.secret.encode()
        parent.rcvtimeo = int(PATIENCE_S * 1000)
        parent.bind(site.endpoints[0])
        site.start(1)
        welcome = msgpack.packb(FROM_A_PARENT[-2])
        while msgpack.unpackb((frames := parent.recv_multipart())[1])[0] != Kind.REPORT:
            parent.send_multipart([frames[0], welcome])
        bombard(parent, FROM_A_PARENT, 1, frames[:1])
        context.destroy(0)
        site.start(0)
        await_up(site.client(1), "0-1")
        assert site.brokers[1].stderr == ""
