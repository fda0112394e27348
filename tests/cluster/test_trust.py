"""Who is let into an instance, and what the others are told."""

import errno
import os

import msgpack
import pytest
import zmq

from fluxres.broker.overlay.admission import PROTOCOLS, Hello
from fluxres.broker.overlay.curve import secure_client
from fluxres.broker.overlay.link import Kind
from fluxres.client import Client
from fluxres.config.keys import Keys, read_keys, write_keys
from tests.cluster.system import log_of
from tests.errors import refused
from tests.instance import PATIENCE_S, error_line, wait_for
from tests.modules.job_manager.work import jobspec, rows
from tests.modules.resource.queries import events, reasons, status

NOBODY = 65534
REFUSAL = "refused a peer that has the wrong CURVE key, or none"


@pytest.fixture
def dealer(stack):
    context = zmq.Context()
    stack.callback(context.destroy, 0)
    socket = context.socket(zmq.DEALER)
    socket.routing_id, socket.rcvtimeo = b"1.1", int(PATIENCE_S * 1000)
    return socket


def test_a_node_with_the_wrong_key_is_refused_logged_and_told_the_mend(system):
    site = system(2)
    site.start(0)
    write_keys(str(site.folder / "other.cert"), Keys.generate())
    other = ("--conf", "bootstrap.curve_cert=other.cert")
    joiner = site.spawn("join", "--config", site.config, "--host", "x", *other)
    for node in (site.launch(1, *other), joiner):
        assert "copy rank 0's bootstrap.curve_cert to this node" in error_line(node.ended())
    assert REFUSAL in log_of(site.client())
    assert status(site.client())["online"] == "0"


@pytest.mark.parametrize("knows_public_key", [False, True])
def test_a_peer_without_the_secret_is_refused_and_logged(system, dealer, knows_public_key):
    site = system(2)
    site.start(0)
    if knows_public_key:
        secure_client(dealer, Keys.generate(), read_keys(str(site.folder / "curve.cert")).public)
    dealer.connect(site.endpoints[0])
    dealer.send(msgpack.packb((Kind.HELLO, *Hello.ours("n1", "p"))))
    admin = site.client()
    wait_for(lambda: (REFUSAL if knows_public_key else "CURVE key") in log_of(admin))
    assert admin.rpc("overlay.status")["children"] == {}


def test_a_broker_does_not_start_on_a_key_that_others_can_read(system):
    site = system(2)
    (site.folder / "curve.cert").chmod(0o644)
    assert "chmod 600" in error_line(site.launch(0).ended())


def test_brokers_need_one_protocol_in_common(system, dealer):
    site = system(2)
    site.start(0)
    keys, ours = read_keys(str(site.folder / "curve.cert")), PROTOCOLS[-1]
    secure_client(dealer, keys, keys.public)
    dealer.connect(site.endpoints[0])

    def answer(oldest, newest, *more):
        dealer.send(msgpack.packb((Kind.HELLO, oldest, newest, "9.9", "n1", "p", *more)))
        return msgpack.unpackb(dealer.recv())

    for protocol, older in [(ours + 1, "its parent"), (PROTOCOLS[0] - 1, "the joining node")]:
        kind, why = answer(protocol, protocol)
        assert kind == Kind.REFUSED and why.startswith("fluxres 9.9 speaks protocols")
        assert why.endswith(f"upgrade {older}") and why in log_of(site.client())
    assert answer(ours, ours + 1, "a field of later versions")[0] == Kind.WELCOME


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_private_mode_hides_jobs_from_guests(system, stack):
    site = system(2, "access = {allow-guest-user = true, private-mode = true}").boot()
    site.folder.chmod(0o711)
    os.seteuid(NOBODY)
    try:
        guest = stack.enter_context(Client(site.uri_of(0)))
    finally:
        os.seteuid(0)
    site.cli("submit", "--urgency=hold", "true")
    assert status(guest)["up"] == "0-1" and len(rows(site.client())) == 1 and rows(guest) == []
    assert guest.stream("job-manager.watch").next()["queued"] == 0
    with pytest.raises(PermissionError):
        guest.rpc("job-list.job-stats")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_guests_only_read(system, stack):
    site = system(2, "access.allow-guest-user = true").boot()
    site.folder.chmod(0o711)
    os.seteuid(NOBODY)
    try:
        guest = stack.enter_context(Client(site.uri_of(1)))
    finally:
        os.seteuid(0)
    assert status(guest)["up"] == guest.stream("resource.monitor").next()["up"] == "0-1"
    assert guest.stream("resource.discover").next()["ranks"] == "0-1"
    assert events(guest) and rows(guest) == []
    for topic, payload in {
        "resource.drain": {"targets": "1"},
        "resource.down": {"targets": "1"},
        "resource.undrain": {"targets": "1"},
        "resource.remove": {"targets": "1"},
        "resource.reload": {},
        "resource.join": {"host": "x"},
        "job-manager.submit": {"jobspec": jobspec()},
        "job-manager.queue-start": {"start": False},
        "exec.watch": {},
        "overlay.invite": {},
        "module.remove": {"name": "resource"},
        "service.add": {"service": "sched"},
        "broker.leave": {},
        "broker.shutdown": {},
    }.items():
        with refused(errno.EPERM, "guests may only read"):
            guest.rpc(topic, payload)
    assert reasons(site.client()) == {}
